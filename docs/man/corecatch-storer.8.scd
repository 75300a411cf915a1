corecatch-storer(8)

# NAME

corecatch-storer - put one crash into the store of corecatch

# DESCRIPTION

The handler starts this program for each crash, as a rule after it has let the
process go, and hands it the facts, the stacks, the core and the binaries. It
writes them to the store, and evicts older cores if the new one lacks room.

It runs as root, since the store's files are root's. But before it takes in the
crash, it makes the store its root folder, gives up every capability, and
installs a seccomp filter under which it can start no program, make no socket
and signal nobody.

If the handler dies, it finishes the record. If it dies itself, *corecatchd*(8)
does.

It is of no use alone, and its input and output are no stable interface.

# SEE ALSO

*corecatch*(1), *corecatch-handler*(8), *corecatch-reader*(8)
