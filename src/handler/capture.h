/* One capture, from the intake to the record. */
#pragma once

#include "boundary/reader.h"
#include "config/config.h"
#include "handler/arguments.h"
#include "handler/intake/intake.h"

/* Start the reader as early as may be: the hold waits for it. It has logged how it went. False if not even a record
 * could be saved. */
bool capture_run(const struct config *config, const struct arguments *arguments, struct intake *intake,
                 struct reader *reader);
/* The same steps, for a command's order too. The calling thread loses its capabilities. */
int capture_crash(const struct config *config, const struct arguments *arguments, struct intake *intake,
                  struct reader *reader, char **ret_id);
