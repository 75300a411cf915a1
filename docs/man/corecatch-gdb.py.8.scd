corecatch-gdb.py(8)

# NAME

corecatch-gdb.py - the script with which corecatch prepares gdb

# DESCRIPTION

*corecatch debug* has gdb read this script. It gives gdb the crash's debug files
and this machine's pretty-printers. It is not meant to be run by hand.

# SEE ALSO

*corecatch*(1), *gdb*(1)
