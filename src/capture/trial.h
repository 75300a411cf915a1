/*
 * The handler's side of "corecatch register --verify", whose crash leaves no trace. register/verify.c is the other
 * side.
 */
#pragma once

#include "capture/arguments.h"
#include "config/settings.h"
#include "intake/intake.h"

bool crash_is_trial(const struct arguments *arguments, const struct intake *intake);
/* Says whether the store could be written, which it has logged otherwise. */
bool trial_answer(const struct settings *settings, struct intake *intake);
