/* One capture, from the intake to the storer. */
#pragma once

#include "config/config.h"
#include "handler/arguments.h"
#include "handler/intake.h"

/* It has logged how it went. False if not even a record could be saved. */
bool capture_run(const struct config *config, const struct arguments *arguments, struct intake *intake);
/* The same steps, for a command's order too. Gives the crash's ID, or else a clause that says why there is none. */
int capture_crash(const struct config *config, const struct arguments *arguments, struct intake *intake,
                  struct reader *reader, char **ret_text);
