corecatch(1)

# NAME

corecatch - inspect and manage the crashes that corecatch has caught

# SYNOPSIS

*corecatch* [*--config*=_FILE_] _VERB_ [_OPTIONS_] [_CRASH_]

# DESCRIPTION

corecatch keeps crashes in a folder, the _store_. Each has a _record_ of its
facts. Most also have a _core_, which is the image of the process's memory, and
a small _stacks core_, which has only what a backtrace needs. Crashes of the
same bug have the same _signature_.

The _program_ of a crash is the path that was executed, or the script, module,
main class or jar that an interpreter was given. Its _service_ is its systemd
unit, its pod's namespace and container, or its container's name. Without those
it is the program's name.

A _CRASH_ is an ID or its start. A PID, a program, a service, a unit, or at least
six digits of a signature stand for their newest crash, and for a snapshot only
if they have no crash. If that has no core, *debug*, *dump* and *export* take one
of the same bug, and *pin* pins both. If _CRASH_ is left out, the
newest of all is meant. An ordinary user sees their own crashes, and is
told when others are hidden.

A _BUNDLE_ is a file that *export* wrote. Unless its name ends in .zst or .tar,
give it with a slash, as in ./crash. It may also be the rclone address of an
uploaded bundle, or of the .json record beside it.

*info*, *report*, *debug*, *dump* and *export* wait for a capture that is under
way. If the daemon has not traced the crash yet, they do so without saving it.

Data goes to stdout, and all else to stderr. Files are created with mode 0600,
and appear only when they are whole.

# VERBS

*list* [_NAME_|_PID_]...
	List the last 20 crashes, oldest first. With *--all*, *--json* or
	*--since*, list all of them. A _NAME_ is a program, a service, a unit or a
	signature. A star marks a pinned crash. On a narrow terminal the last
	columns are left out.

*top* [_NAME_]...
	Group crashes by signature, so that each line is one bug. It has a count,
	the age of the first and the last crash, its state, where and why it happens,
	and the build in which it was first seen. "+2" behind a service says that two
	others have the same bug. See also *--fleet*.

*info* [_CRASH_|_BUNDLE_]
	Show what crashed, the cause, the message, the first frame in the program's
	own code, and how often the bug was seen. Then show the process's state at
	death, what was kept, the hooks and the upload, the trace, the values in its
	top frames, and the end of what the process wrote to stderr.

*report* [_CRASH_|_BUNDLE_]
	Print a ticket in Markdown, with the cause, the version, how often the bug
	was seen, the state at death and the trace.

*debug* [_CRASH_|_BUNDLE_] [*--* _DEBUGGER-ARGS_]
	Run a debugger on the core and on the binaries that the process really ran.
	The stacks core is used when that is all there is. gdb gets their debug
	files and this machine's pretty-printers, but nothing that came with
	the crashed program or the bundle is run. A compressed core is unpacked
	into a temporary folder, which is removed when the debugger ends.

*dump* [_CRASH_]
	Write out the plain core. In a file, each page of zeros becomes a hole.

*export* [_CRASH_]
	Write a bundle: a .tar.zst with one folder that holds the core, the
	binaries, their debug files, the record, and a JVM's hs_err.log if there is one. Without
	corecatch, run *gdb -x gdbinit* in that folder. On a terminal, say which
	secrets the bundle may hold.

*snapshot* _PID_|_UNIT_|_POD_|_CONTAINER_
	Stop each of these processes for a moment, and say who waits for whom, with
	the stacks. Root's snapshot is stored. Other users need the right to debug
	the process, and get only the answer, or a bundle with *--output*.

*run* *--* _COMMAND_...
	Run a command, and print the answer on stderr for each bug among its
	processes, and a closing summary. This needs no root, daemon or config, and stores nothing. The
	command's status, input, output, signals and job control pass through.

*import* _FILE_|_FOLDER_...
	Copy cores and bundles into the store, and trace them. A core may be
	compressed with zstd, xz, lz4, gzip or bzip2. A _FOLDER_ may be
	/var/lib/systemd/coredump. A crash that is there already is not added
	again. An import is not counted or uploaded and sets off no hook, and its
	age counts from the import.

*retrace* [_CRASH_]...
	Trace these crashes again, or else all that the filters select, with the
	symbols that are there now. That joins a bug's crashes from before and after
	its symbols came. An answer that had more names stays as it is.

*rm* [_CRASH_]...
	Remove these crashes, or all that the filters select, and the binaries
	that only they needed. A pinned crash is refused.

*pin* [_CRASH_]..., *unpin* [_CRASH_]...
	Protect crashes from being removed for their age or to make room, or end
	that protection.

*mark* _CRASH_|_SIGNATURE_ *known*|*fixed*|*open* [_NOTE_]
	Set the state of a bug, with a note such as a ticket's address. The cores of
	known and fixed bugs are removed first. A fixed bug has regressed when it
	strikes in a build that was not seen before the mark.

*prune*
	Apply MaxUse, MaxAge and MaxRecords now.

*doctor* [_PID_|_UNIT_]
	Check each link between a crash and a core, and give a fix for each
	problem. With a running process, also say what would be kept if it crashed
	now, and whether it could exit before its core is written. A stopped unit
	is judged by its settings and its last crash. Of a unit that runs a wrapper
	script, the largest process behind that is examined.

*selftest*
	Crash a child through the kernel, check its core, trace and journal entry,
	and remove the crash. It is not counted, and sets off no hook or upload.
	Its journal entries stay. The portable build has neither this verb, nor
	*doctor* or *register*.

*config*
	Check the config, and show each value and where it came from. With *--json*,
	sizes are in bytes and times in seconds.

*metrics*
	Print the metrics in Prometheus's text format.

*register*
	Make corecatch the kernel's core handler. This saves and sets
	kernel.core_pattern, kernel.core_pipe_limit=0 and fs.suid_dumpable=2, and
	leaves a file in /run/sysctl.d that keeps them. When it is run again, it
	keeps the values that were saved first.

*unregister*
	Put the saved values back, if kernel.core_pattern is still corecatch's.

# OPTIONS

*--config*=_FILE_
	Read _FILE_ and _FILE_.d/\*.conf in place of /etc/corecatch.conf.

*--json*
	Print JSON. With *--follow*, print one record on each line.

*-h*, *--help*; *--version*
	Show help, with examples for each verb, or show the version.

## For list, top and rm

*--service*, *--program*, *--command*, *--pid*, *-u*, *--unit*, *--user*, *--signal*, *--outcome*, *--signature*
	Filter by these. Names may be globs. A repeated filter gives alternatives.
	*--program* also fits the executable and the process's name, and
	*--command* fits the whole command line.

*--namespace*, *--pod*, *--container*
	Filter by Kubernetes names, a pod's UID, or a container's ID.

*-S*, *--since*=_TIME_; *-U*, *--until*=_TIME_
	Filter by time. As in *journalctl*(1), write "2026-12-25 14:00", "14:00",
	"yesterday", "-2h", "3 days ago", "@1798177415", or RFC 3339.

*-a*, *--all*; *-n*, *--lines*=_N_
	Show every crash, or so many rows. *info --all* shows every field and thread,
	and the open files.

*-f*, *--follow*
	Have *list* go on to show each new crash when its capture ends.

*--fleet*
	Have *top* group the records that all machines have uploaded to UploadTo,
	and count each bug's nodes and builds. For a single bug, and with *--json*,
	it names them, and gives the address of the newest bundle.

*--new-since*=_TIME_
	Have *top* show only the bugs whose first crash came at _TIME_ or later.

*--no-pager*
	Do not send the output of *info*, *list*, *top* and *report* through $PAGER,
	or less, on a terminal.

*--no-wait*
	Have *info* show the record as it is stored, without waiting or tracing.

*--dry-run*
	Only show what *rm* or *prune* would remove.

## For report, debug, dump, export and import

*--arguments*; *--last-output*
	Have *report* add the command line, or the end of the process's stderr.
	Both may hold secrets. Output that is not from the journal may be another
	process's, and is left out.

*--debugger*=_NAME_
	Have *debug* run *gdb*, which is the default, or *lldb*, or *dlv* for Go.

*-o*, *--output*=_FILE_
	Replace _FILE_, in place of writing to stdout.

*--stacks*
	Use the stacks core, which leaves out the heap and the environment.

*--redact*
	Write a bundle that has the backtraces, and none of the process's data. That
	is the default for *run*, unless it is given *--full* or *--stacks*.

*--exe*=_FILE_; *--sysroot*=_FOLDER_
	Tell *import* where the executable is, or below which folder all the
	binaries are. A file that does not match the core is refused by name.

## For snapshot and run

*--full*
	Have *snapshot* keep the whole core, for which the process is stopped for
	longer. Have *run* put the whole core into each bundle.

*--timeout*=_TIME_
	After so long, have *run* show each process of the command and send it a
	SIGTERM, and ten seconds later a SIGKILL. A bare number is seconds, and 0 is
	no limit.

*--fail-on-crash*
	Have *run* exit with 1 if the command has succeeded although one of its
	processes crashed.

*-o*, *--output*=_DIR_
	Leave a bundle for each answer in this folder, and for *run* a list of the
	bugs in summary.json. *--redact*, and for *run*
	*--stacks*, work as for *export*.

## For register and unregister

*--verify*
	Wait until the store can be used, and then crash a child. If that crash
	does not arrive, put the earlier handler back, say why, and fail.

*--handler*=_PATH_
	Register this copy of the handler.

*--socket*
	Have *register* use the coredump socket whatever Intake says, if something
	listens there. Have *unregister* only change from the socket to the pipe.

# EXIT STATUS

The status is 0 on success, and also for an empty list. It is 1 for a failure, a
crash that was not found, or a problem that *config*, *doctor* or *selftest* found.
It is 2 for wrong usage. *debug* gives the debugger's status.

*run* gives the command's status. As with *timeout*(1), that is 124 after a
timeout, 125 if *run* itself failed, 126 if the command cannot be executed, and
127 if it was not found.

# ENVIRONMENT

*NO_COLOR* turns colour off. *TMPDIR* is where cores and bundles are unpacked, and
where *run* keeps a core for a moment, in place of /var/tmp. *top --fleet* keeps its copies of the records under
*XDG_CACHE_HOME*, or else under ~/.cache. So does an ordinary user's index of a
large store.

# SEE ALSO

*corecatch.conf*(5), *corecatch-handler*(8), *corecatchd*(8), *core*(5)
