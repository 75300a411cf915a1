/* Crashes a child through the real kernel path, checks what comes of it, and removes that. */
#pragma once

#include "cli/doctor/diagnosis.h"
#include "config/config.h"

void selftest(struct diagnosis *diagnosis, const struct config *config);
