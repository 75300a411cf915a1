/*
 * An early release lets a crashed process exit, and keeps its address space alive to be copied afterwards. Its service
 * restarts at once, but everything that the address space refers to stays in use meanwhile. It must never turn out
 * worse than a hold, so a process is released only if all of that is known to be harmless:
 *
 *   role.c          it is a service's process, whose caller only starts it again
 *   mapped_files.c  each file that it maps is a plain one, on a filesystem that stays, without a lingering lock
 *   room.c          what stays in use fits twice under its limits; that room is claimed, and watched
 *   early.c         the release itself; saved.c copies what could still change, and parking.c keeps the rest
 *
 * The permit is the result of the checks that need no core. When one cannot tell, it refuses.
 */
#pragma once

#include "config/settings.h"
#include "handler/release/leases.h"
#include "handler/release/reasons.h"
#include "process/modules.h"
#include "process/room_limits.h"

struct permit {
	enum hold_reason refusal; /* HOLD_NONE if every check has passed; only then is the rest filled */
	int oom_score_fd;
	struct limits limits;
	struct leases leases;
};

#define PERMIT_NONE ((struct permit){ .refusal = HOLD_BY_SETTING, .oom_score_fd = -1 })

/* role is what role_check() has said of the process. */
struct permit permit_ask(const struct process *process, const struct modules *modules, enum hold_reason role,
                         enum release release);
/* Closes the process's files. The refusal stays. */
void permit_close(struct permit *permit);
