/* The handler's side of "corecatch register --verify", whose crashes leave no trace. system/verify.c is the other side.
 */
#pragma once

#include "capture/arguments.h"
#include "config/settings.h"
#include "intake/intake.h"

enum trial {
	TRIAL_NONE,
	TRIAL_OF_START, /* passes if the handler runs at all */
	TRIAL_OF_STORE, /* passes if it can also write to the store that is being verified */
};

enum trial trial_find(const struct arguments *arguments, const struct intake *intake);
/* Says whether it passed. */
bool trial_answer(enum trial trial, const struct settings *settings, struct intake *intake);
