corecatch-handler(8)

# NAME

corecatch-handler - store the core of a crashed process

# SYNOPSIS

*corecatch-handler* [*--config*=_FILE_] P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F

# DESCRIPTION

The kernel starts this program for each crash, once *corecatch register* has put
it into kernel.core_pattern. It writes a record, then a small stacks core, then
the core. It lets the process go before it does anything that can wait, and
where that is safe, even before the core is written; see Release in
*corecatch.conf*(5). It needs no daemon, bus or journal. What journald cannot take at once goes to the
kernel's ring buffer.

Run by hand, it imports the core on stdin, and takes the facts from its notes:

	/usr/libexec/corecatch-handler < core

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

0 if a record was saved, whatever its outcome; 1 if not; 2 if stdin is a terminal.

# SEE ALSO

*corecatch*(1), *corecatch.conf*(5), *corecatchd*(8)
