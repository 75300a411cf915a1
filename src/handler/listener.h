/* corecatch-handler --listen: serves the kernel's coredump socket. */
#pragma once

#include "handler/arguments.h"

/* Runs until SIGTERM. It has logged a failure. */
int listener_run(const struct arguments *arguments);
