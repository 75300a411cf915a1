/* Crashes a child through the real kernel path, checks what comes of it, and removes that. */
#pragma once

#include "config/config.h"
#include "doctor/findings.h"

void selftest(struct findings *findings, const struct config *config);
