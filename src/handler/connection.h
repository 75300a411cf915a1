/* One crash on the coredump socket. */
#pragma once

#include "config/config.h"
#include "handler/arguments.h"

/* Runs in a child of the listener, and gives its exit status. */
int connection_capture(int fd, struct arguments arguments, uint64_t start_usec);
/* Lets the process go with nothing but a line in the log. why is a clause. */
void connection_turn_away(int fd, const char *why);
