corecatch-packer(8)

# NAME

corecatch-packer - read and write corecatch's bundles, without privileges

# DESCRIPTION

*corecatch*(1) starts this program to write a bundle, and to read a bundle, a
record or a compressed core that comes from elsewhere. It also tells which build a
debug file is for. It confines itself as
*corecatch-reader*(8) does, and has the same exit status.

It is of no use alone, and its input and output are no stable interface.

# SEE ALSO

*corecatch*(1), *corecatch-reader*(8)
