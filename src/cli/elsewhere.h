/* Crashes that are not in the store: a bundle or a record, as a file or at a remote address. */
#pragma once

#include "cli/command.h"

/* By how the name ends, or else by what the file at that path holds. It may be NULL. */
bool is_elsewhere(const char *selector);
/* Gives NULL after a message. Of a bundle it reads only the start. */
struct record *elsewhere_read_record(const struct command *command, const char *name);
/* The name of a record stands for the bundle beside it. Gives an exit status. */
int elsewhere_unpack(const struct command *command, const char *name, int folder_fd);
