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

# KEYS FOR ONE CRASH

A rule may override these.

*Keep*=full
	Or *stacks*, or *record*.

*LastOutput*=8K
	So much of the end of the process's stderr is kept in the record, up to 1M.
	With 0, neither that nor the message of an assertion or a panic is kept.

*Method*=auto
	*direct* reads the touched pages from the process. *splice* and *copy* drain
	the kernel's stream, the second making holes of zeros. *auto* is direct from
	4M up. A method that is refused or unsafe falls back.

*ChunkSize*=16M
	Written between two checks of free space. From 4K to 1G.

*MaxSize*=infinity
	Bytes on disk. Of a larger core, the stacks are kept.

*MaxHold*=infinity, *MaxStall*=2min
	The process is let go, and the core truncated, after so long in all, or after
	so long without progress.

*CoreLimit*=auto
	*auto* obeys a hard RLIMIT_CORE of 0 and a soft limit above 0, but captures
	under the usual soft 0. *obey* heeds that too, and *ignore* none. A process
	that opted out leaves a record, and not even stacks.

*Burst*=5, *Interval*=10min
	So many full cores are kept in an interval, for each program of each service
	and user. Past that, stacks are kept. A rule that sets one of these keys
	has counters of its own.

*Release*=auto
	*early* lets the process exit before its memory is written, if there is room
	for a second copy of it and nothing that it holds would stand in a
	successor's way. *auto* does the same, but only for a process with at least
	8M of private memory and no controlling terminal. With *hold* it always
	waits for its core.

*Exclude*=none
	With *shared*, shared memory is left out of the core, as coredump_filter
	would leave it out.

*Compress*=yes
	To seekable zstd: by the daemon, or by the handler when only that fits.

*MaxAge*=30d
	Older crashes are removed, but for pinned ones and the newest core.

*Upload*=full
	Or *stacks*, or *no*.

# KEYS FOR THE STORE

*Directory*=/var/lib/corecatch
	Made if it is missing, but its parents are not.

*KeepFree*=auto
	The floor of free space, below which only records are written. *auto* is the
	smaller of 10G and 10%. The same share of the inodes stays free, up to 10%.

*MaxUse*=10%, *MaxRecords*=10000
	Limits of the whole store. They never refuse a new core. MaxUse counts the
	kept binaries too, and 0 turns it off.

*ReaderGroup*=
	A group of /etc/group, or a number, that may read every new crash.

*DebuginfodURLs*=
	Servers of debug information for traces, between blanks.

*KubeletLogs*=/var/log
	The folder that holds the kubelet's pods and containers.

*MetricsFile*=
	The file that the daemon keeps. If empty, corecatch.prom in the store.

*UploadTo*=, *UploadConfig*=
	An rclone address such as cores:bucket, and the rclone config file that
	defines the remote and holds its credentials.

*UploadBandwidth*=infinity, *UploadTimeout*=6h, *UploadRetryAfter*=1min
	Bytes a second; the time for one attempt; and the first delay, as for hooks.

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

# KEYS OF A HOOK

*Command*=
	Run without a shell, with the record as JSON on stdin, and the crash's ID in
	CORECATCH_ID. Quotes and backslashes group words. Quotes around the whole
	command are dropped, unless it is the name of one file.

*When*=stored
	The hook runs once the core has its final name. With *traced* it runs as
	soon as there is a trace, and does not wait for the compression.

*User*=root, *Timeout*=1min
	Whom it runs as, and when it is killed.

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
