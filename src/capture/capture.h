/* One capture, from the intake to the record. */
#pragma once

#include "capture/arguments.h"
#include "config/config.h"
#include "intake/intake.h"

/* It has logged how it went. False if not even a record could be saved. */
bool capture_run(const struct config *config, const struct arguments *arguments, struct intake *intake);
