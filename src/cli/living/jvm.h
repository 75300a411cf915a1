/*
 * A JVM gives its threads' Java frames to whoever asks through its attach socket, as jstack does. It opens that socket
 * on a SIGQUIT. But that signal would kill a JVM that does not catch it, and would have one that allows no attaching
 * print its threads. So it is sent only to one that is known to take it well.
 */
#pragma once

#include "process/process.h"

/* NULL for any other process. Otherwise a line with its PID, and then the dump, or a sentence on why there is none. */
char *jvm_ask_for_threads(const struct process *process, bool can_run);
