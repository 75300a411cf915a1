corecatch-reader(8)

# NAME

corecatch-reader - interpret one crash for corecatch, without privileges

# DESCRIPTION

The handler, the daemon and the *corecatch* command start this program whenever
a core, a script or a log has to be understood. It becomes the user corecatch,
gives up every capability, and installs a seccomp filter under which it can
open no file, make no socket and signal nobody. Only then is it handed the
descriptors of one crash.

If it dies or hangs during a capture, the core is stored all the same, and the
record has *reader_error*.

It is of no use alone, and its input and output are no stable interface.

# EXIT STATUS

The status is 3 if it could not confine itself, as on a kernel without seccomp.
It then reads nothing.

# SEE ALSO

*corecatch*(1), *corecatch-handler*(8), *corecatch-packer*(8),
*corecatch-tracer*(8)
