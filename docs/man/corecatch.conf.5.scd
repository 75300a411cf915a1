corecatch.conf(5)

# NAME

corecatch.conf - the settings of corecatch

# SYNOPSIS

/etc/corecatch.conf, then /etc/corecatch.conf.d/\*.conf

# DESCRIPTION

Lines are _Key_=_value_, below *[Corecatch]* (which may be left out), *[Rule*
_NAME_*]* or *[Hook* _NAME_*]*. The last value counts, and an empty one means the
default. Letter case, blanks, quotes, line ends and comments (# or ;) are free.

Sizes need a unit, in powers of 1024: 512K, 3G, 1.5 GiB. Sizes of the disk also
take %. Times need one too: 500ms, 30s, 1h 30min, 7d. Write min or month, since M
could be either. Limits take *infinity*, and times also *never*.

*corecatch config* reports a bad line. The handler logs it, skips it and goes on.
While the line of a limit is in error, that limit deletes nothing.
The handler reads the files at each crash, and the daemon at SIGHUP.

*corecatch*(1) explains the words store, record, stacks core, signature, program
and service.

# KEYS FOR ONE CRASH

A rule may override these.

*Keep*=full
	*full* keeps the whole core, *stacks* only what a backtrace needs, and *record*
	only the facts of the crash.

*LastOutput*=8K
	So much of the end of the process's stderr is kept in the record, up to 1M.
	With 0, neither that nor the message of an assertion or a panic is kept.

*Method*=auto
	How the memory gets into the file. *direct* reads the pages that are in use
	from the process itself. *splice* and *copy* read the whole core from the
	kernel, and *copy* turns zeros into holes. *auto* is *direct* from 4M up. If a
	method is refused or unsafe, the next one is used.

*ChunkSize*=16M
	So much is written between two checks of free space. From 4K to 1G.

*MaxSize*=infinity
	The most that one core may take on disk. Of a larger core, the stacks are kept.

*MaxHold*=infinity, *MaxStall*=2min
	The process is let go, and the core truncated, after so long in all, or after
	so long without progress.

*CoreLimit*=auto
	*auto* obeys a hard RLIMIT_CORE of 0 and a soft limit above 0, but captures
	under the usual soft limit of 0. *obey* obeys that too, and *ignore* obeys no
	limit. A process
	that opted out leaves a record, and not even stacks.

*Burst*=5, *Interval*=10min
	So many full cores are kept in an interval, for each program of each service
	and user. Past that, stacks are kept, but a bug that has no core yet gets one,
	up to three times so many in all. A rule that sets one of these keys has
	counters of its own.

*Release*=auto
	*early* lets the process exit before its memory is written, if there is room
	for a second copy of it and nothing that it holds would stand in a
	successor's way. *auto* does the same, but only for a service's process with
	at least 8M of private memory, and not for a command that a script or a person
	waits for. Any other process of that size waits only until it has been copied
	into the handler's memory, if the machine has room. With *hold* it always waits
	for the store.

*Exclude*=none
	With *shared*, shared memory is left out of the core, as coredump_filter
	would leave it out.

*Compress*=yes
	The daemon compresses each core with zstd. The capture itself does it when only
	a compressed core fits, and with Method=auto, for a process of 256M or more that
	was released early with memory to spare. Stacks of 10M or more are compressed too.

*MaxAge*=30d
	Older crashes are removed, but for pinned ones and the newest core. Age goes
	by the time that the machine has run, so setting the clock removes nothing.

*Upload*=full
	What goes to UploadTo: the whole core, only the *stacks*, or *no* upload.

*UploadRepeats*=infinity
	So many bundles are uploaded for each signature and build. Of further crashes,
	only the record is uploaded. Each machine counts for itself.

# KEYS FOR THE WAY FROM THE KERNEL

*Intake*=pipe
	With *pipe*, the kernel starts the handler for each crash. With *socket*, it
	connects to a listener; see *corecatch-handler*(8). That needs Linux 6.17, and
	the pipe is used where it cannot be had. After a change, run *systemctl reload
	corecatch*.

*SocketCaptures*=64, *SocketWait*=10s
	The listener runs so many captures at once. When a further crash has waited
	so long, as many again may run, which keep only the stacks. After twice that
	time, the waiting processes are let go with only a line in the journal.

# KEYS FOR THE STORE

*Directory*=/var/lib/corecatch
	The store's folder. It is made if it is missing, but its parents are not.

*KeepFree*=auto
	So much of the filesystem stays free. Below that, only records are written. *auto* is the
	smaller of 10G and 10%. The same share of the inodes stays free, up to 10%.

*MaxUse*=10%, *MaxRecords*=10000
	Limits of the whole store. They never refuse a new core. MaxUse counts the
	kept binaries too, and 0 turns it off.

*ReaderGroup*=
	A group of /etc/group, or a number, that may read every new crash.

*DebuginfodURLs*=
	Servers of debug information for traces, between blanks. Downloads stay in
	the store, and take up to a quarter of *MaxUse* and 4G.

*SymbolPath*=
	Folders of debug files and unstripped binaries, with colons between them.
	The files are found by their build IDs, under any names.

*OOMKills*=yes
	Whether the daemon makes a record of each process that is killed for want
	of memory. Set it to no for a second store on the same machine.

*KubeletLogs*=/var/log
	The folder that holds the kubelet's pods and containers.

*MetricsFile*=
	The file that the daemon keeps. If empty, corecatch.prom in the store.

*UploadTo*=, *UploadConfig*=
	An rclone address such as cores:bucket, and the rclone config file that
	defines the remote and holds its credentials.

*UploadBandwidth*=infinity, *UploadTimeout*=6h, *UploadRetryAfter*=1min
	These are the bytes a second that all uploads may send together, the time for
	one attempt, and the delay after a first failure. The delay doubles, as for hooks.

*SentryDSN*=
	An event for each new crash is sent there, and is retried like an upload. Put
	this key in a drop-in of mode 0600, which ordinary users' commands pass over.

# MATCHES

Rules and hooks take these globs. All keys must hold, and a repeated key gives
alternatives. The first matching rule wins; every matching hook runs. A section
with a faulty match matches nothing.

*MatchService*, *MatchProgram*, *MatchCommand*
	The service and the program, as *corecatch*(1) defines them, and the whole
	command line. A program fits by its path or its name.

*MatchExe*, *MatchComm*, *MatchUnit*
	The executable's path; the process's name, of up to 15 bytes; its unit.

*MatchUser*, *MatchSignal*
	By name or number.

*MatchNamespace*, *MatchPod*, *MatchContainer*
	Kubernetes names, a pod's UID, or a container's ID.

*MatchNovelty*
	Only in a hook: *new* for a bug's first crash, *regressed* for its first in a
	build that came after it was marked fixed, or *repeat*. Only crashes have a
	novelty.

*MatchKind*
	Only in a hook: *crash*, *oom* for an OOM kill, or *snapshot*. Without this
	key, a hook runs for the first two.

# KEYS OF A HOOK

*Command*=
	A hook is a command that the daemon runs for each crash. It is run without a
	shell, with the record as JSON on stdin, and the crash's ID in
	CORECATCH_ID. Quotes and backslashes group words. Quotes around the whole
	command are dropped, unless it is the name of one file.

*When*=stored
	The hook runs once the core has its final name. With *traced* it runs as
	soon as there is a trace, and does not wait for the compression.

*User*=root, *Timeout*=1min
	Whom it runs as, and when it is killed. A user other than root gets only PATH,
	USER and CORECATCH_ID in the environment.

*RetryAfter*=1min
	A hook that fails is tried again for as long as the crash is stored. The delay
	doubles, up to six hours. 0 means at the daemon's next pass. A crash that is
	evicted before its hook has succeeded is logged, and counted in the metrics.

# EXAMPLE

```
KeepFree=20G

[Rule database]
MatchUnit=postgresql*
Burst=1

[Hook page]
MatchUnit=postgresql*
Command=/usr/share/corecatch/webhook.sh /etc/corecatch-webhook.curl
```

# SEE ALSO

*corecatch*(1), *corecatch-handler*(8), *corecatchd*(8)
