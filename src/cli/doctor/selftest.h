/* Crashes a child through the real kernel path, checks what comes of it, and removes that. */
#pragma once

#include "cli/doctor/findings.h"
#include "config/config.h"

void selftest(struct findings *findings, const struct config *config);
