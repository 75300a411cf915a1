corecatch(1)

# NAME

corecatch - inspect and manage the crashes that corecatch has caught

# SYNOPSIS

*corecatch* [*--config*=_FILE_] _VERB_ [_OPTIONS_] [_CRASH_]

# DESCRIPTION

A _CRASH_ is an ID or its start. A PID, a program, a service, a unit, or at least
six digits of a signature stand for their newest crash. Left out, it is the
newest of all. An ordinary user sees their own crashes, and is told when others
are hidden.

The _program_ of a crash is the path that was executed, or the script, module,
main class or jar that an interpreter was given. Its _service_ is its systemd
unit, its pod's namespace and container, or its container's name. Without those
it is the program's name.

Data goes to stdout, and all else to stderr. Files are created with mode 0600,
and appear only when they are whole.

# VERBS

*list* [_NAME_|_PID_]...
	List the last 20 crashes, oldest first; with *--all*, *--json* or
	*--since*, all of them. A _NAME_ is a program, a service, a unit or a
	signature. A star marks a pinned crash. On a narrow terminal the last
	columns are left out, and the service is the last thing to be cut.

*top* [_NAME_]...
	Group crashes by signature, so that each line is one bug. It has a count,
	the age of the first and the last crash, where and why it happens, and the
	build in which it was first seen. "+2" behind a service says that two
	others have the same bug.

*info* [_CRASH_]
	Show the answer: what crashed, the cause, the message, the first frame in
	the program's own code, and how often the bug was seen. Then show the
	process's state at death, what was kept, the hooks and the upload, the
	trace, and the last output.

*debug* [_CRASH_|_BUNDLE_] [*--* _GDB-ARGS_]
	Run gdb on the binaries that the process really ran, and on the stacks core
	when that is all there is. A name that ends in .zst or .tar is a bundle.
	Nothing that the crashed program brought is run. A compressed core is
	unpacked under $TMPDIR or /var/tmp, and removed when gdb ends.

*dump* [_CRASH_]
	Write out the plain core: whole into a pipe, and into a file with a hole
	for each page of zeros.

*export* [_CRASH_]
	Write a .tar.zst with one folder, named as the ID, that holds the core, the
	binaries, the record, a JVM's hs_err.log if there is one, and a gdbinit. In
	that folder, run *gdb -x gdbinit*.

*rm* [_CRASH_]...
	Remove these crashes, or all that the filters select, and the binaries
	that only they needed. A pinned crash is refused.

*pin* [_CRASH_]..., *unpin* [_CRASH_]...
	Protect crashes from eviction, or let them be evicted again.

*prune*
	Apply MaxUse, MaxAge and MaxRecords now.

*doctor* [_PID_|_UNIT_]
	Check each link between a crash and a core, and give a fix for each
	problem. With a process, also say what would be kept if it crashed now,
	whether it would be released early, and if not, what would change that.

*selftest*
	Crash a child through the kernel, check its core, trace and journal entry,
	and remove the crash. It is not counted, and sets off no hook or upload.
	Its journal entries stay.

*config*
	Check the config, and show each value and where it came from. With *--json*,
	sizes are in bytes and times in seconds.

*metrics*
	Print the metrics in Prometheus's text format.

*register*
	Save and set kernel.core_pattern, kernel.core_pipe_limit=0 and
	fs.suid_dumpable=2, and leave a file in /run/sysctl.d that keeps them. Run
	again, it keeps the values that were saved first.

*unregister*
	Put the saved values back, if the pattern is still corecatch's.

# OPTIONS

*--config*=_FILE_
	Read _FILE_ and _FILE_.d/\*.conf in place of /etc/corecatch.conf.

*--json*
	Print JSON. With *--follow*, one record on each line.

*-a*, *--all*; *-n*, *--lines*=_N_
	Show every crash, or so many rows.

*-f*, *--follow*
	Go on to show each new crash when its capture ends.

*--service*, *--program*, *--command*, *--pid*, *-u*, *--unit*, *--user*, *--signal*, *--outcome*, *--signature*
	Filter by these. Names may be globs. A repeated filter gives alternatives.
	*--program* also fits the executable and the process's name, and
	*--command* fits the whole command line.

*--namespace*, *--pod*, *--container*
	Filter by Kubernetes names, a pod's UID, or a container's ID.

*-S*, *--since*=_TIME_; *-U*, *--until*=_TIME_
	As in *journalctl*(1): "2026-12-25 14:00", "14:00", "yesterday", "-2h",
	"3 days ago", "@1798177415", or RFC 3339.

*-o*, *--output*=_FILE_
	Replace _FILE_, in place of writing to stdout.

*--stacks*
	Use the stacks core, which leaves out the heap.

*--dry-run*
	Only show what *prune* or *rm* would remove.

*--handler*=_PATH_
	Have *register* name this copy of the handler.

*-h*, *--help*; *--version*
	Show help, with examples for each verb, or the version.

# EXIT STATUS

0 on success, an empty list included; 1 for a failure, no match, or a problem
that *config*, *doctor* or *selftest* found; 2 for wrong usage. *debug* gives
gdb's status.

# ENVIRONMENT

*NO_COLOR* turns colour off. *TMPDIR* is where *debug* unpacks.

# SEE ALSO

*corecatch.conf*(5), *corecatch-handler*(8), *corecatchd*(8), *core*(5)
