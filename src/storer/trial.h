/*
 * The handler's side of "corecatch register --verify", whose crash leaves no trace. cli/verify.c is the other
 * side.
 */
#pragma once

#include "config/settings.h"
#include "handler/arguments.h"
#include "handler/intake/intake.h"

bool crash_is_trial(const struct arguments *arguments, const struct intake *intake);
/* Says whether the store could be written, which it has logged otherwise. */
bool trial_answer(const struct settings *settings, struct intake *intake);
