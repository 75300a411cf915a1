corecatch-courier(8)

# NAME

corecatch-courier - download debug files and send events for corecatch, without privileges

# DESCRIPTION

*corecatchd*(8) and *corecatch retrace* start this program to ask a server in
*DebuginfodURLs* for a file, and the daemon to post an event to *SentryDSN*. It
confines itself as *corecatch-reader*(8) does, but may use the network, and read
the files that the resolver and TLS need. It is handed no file of a crash.

It is of no use alone, and its input and output are no stable interface.

# SEE ALSO

*corecatch*(1), *corecatch.conf*(5), *corecatch-reader*(8)
