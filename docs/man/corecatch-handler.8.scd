corecatch-handler(8)

# NAME

corecatch-handler - store the core of a crashed process

# SYNOPSIS

*corecatch-handler* [*--config*=_FILE_] P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F

*corecatch-handler* [*--config*=_FILE_] *--listen*=_PATH_

# DESCRIPTION

The kernel starts this program for each crash, once *corecatch register* has put
it into kernel.core_pattern. It writes a record of the crash's facts, then a small
core with only the stacks, and then the whole core. It lets the process go before
it does anything that can wait. Where that is safe, it does so even before the
core is written; see Release in *corecatch.conf*(5). It needs no daemon, bus or
journal. What journald cannot take at once goes to the kernel's ring buffer.

When it is run by hand, it treats the core on stdin as a new crash. To bring in an
old core without setting off hooks, use *corecatch import*.

# THE SOCKET

With *--listen*, the program serves the coredump socket of Linux 6.17 and later,
and forks for each crash. It listens at _PATH_, unless systemd has passed it a
socket on stdin. It has to run as root, in the host's PID namespace.
SocketCaptures and SocketWait limit how many captures run at once.

corecatch-listener.service runs it at /run/corecatch/socket. Under Intake=socket,
the listener at that path changes kernel.core_pattern from the pipe to the socket
when it starts, and back when it stops.

SIGHUP reloads those two limits. On SIGTERM the listener takes the crashes that
are waiting, and exits. Captures that are under way finish.

# ARGUMENTS

The specifiers are those of *core*(5). An argument that is missing, empty or
unknown is passed over.

*P*, *I*
	The process, and the thread that crashed. They are used only if that process
	is dumping this very core.

*u*, *g*, *d*
	Its real user and group, and its dump mode. The user may read the crash only
	if *d* is 1.

*s*, *t*, *c*
	The signal, the time, and the soft RLIMIT_CORE.

*F*
	A pidfd, on kernels that offer one.

# EXIT STATUS

The status is 0 if a record was saved, whatever its outcome, and 1 if not or if the
listener could not start. It is 2 if stdin is a terminal.

# SEE ALSO

*corecatch*(1), *corecatch.conf*(5), *corecatchd*(8)
