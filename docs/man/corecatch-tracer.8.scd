corecatch-tracer(8)

# NAME

corecatch-tracer - unwind one crash for corecatchd

# DESCRIPTION

*corecatchd*(8) starts this program for each crash, with descriptors for its
core, its binaries and their debug files. It becomes the user corecatch, limits
its memory and its time, installs a seccomp filter, and only then reads them. It
returns each thread's frames, some of their values, and the message that the
program's runtime has left.

It is of no use alone, and its input and output are no stable interface.

# SEE ALSO

*corecatch*(1), *corecatchd*(8), *corecatch-reader*(8)
