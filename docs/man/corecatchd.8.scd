corecatchd(8)

# NAME

corecatchd - trace, compress, announce, upload and prune crashes

# SYNOPSIS

*corecatchd* [*--config*=_FILE_] [*--once*]

# DESCRIPTION

The daemon does all that can wait until a crashed process has been let go. Crashes
are captured without it, and it catches up when it starts. Services take turns in
its queues, and it compresses and uploads large cores at idle priority.

For each crash it makes the trace, compresses the core, and sends the journal
entry that *coredumpctl*(1) reads. Each of these steps is given up after three
failures. Hooks and the upload follow, and are tried until they succeed. An upload
sends the crash's bundle first, and its record last.

The daemon also recovers captures whose handler died, counts crashes that a handler could not,
keeps the store within its limits, keeps the metrics file, and logs when
something else has taken kernel.core_pattern.

It records each OOM kill, which it learns of from /dev/kmsg and from the journal
of systemd-oomd.

After an upgrade that changes how signatures are made, it traces the stored
crashes again. They are not announced a second time.

It logs to the journal, or to stdout where there is none.

# OPTIONS

*--config*=_FILE_
	Read _FILE_ in place of /etc/corecatch.conf.

*--once*
	Do what is due, and exit. The status is 1 if the store could not be used. It
	may run beside a running daemon.

# SIGNALS

SIGHUP reloads the config. SIGTERM ends the work in hand, which is taken up again
at the next start.

# SEE ALSO

*corecatch*(1), *corecatch.conf*(5), *corecatch-handler*(8)
