/* A command that follows a crash at once finds its capture under way, and no trace yet. It gives an answer all the
 * same. */
#pragma once

#include "cli/command.h"

/* Waits until the capture has ended, and replaces the record. Fails if that has gone or cannot be read any more. */
int await_capture(const struct command *command, struct record **record);
/* Traces the crash if the daemon has not, or not by today's rules. Nothing is saved. */
void complete_answer(const struct command *command, struct record *record);
