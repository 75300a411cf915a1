/* The third step: makes the plan, and claims the room for it, evicting older cores if need be. */
#pragma once

#include "crash/plan.h"
#include "handler/facts.h"
#include "store/retention/make_room.h"
#include "store/store.h"

/* What the settings and limits allow, before Burst, the size and the room are looked at. */
struct plan plan_by_settings(const struct facts *facts, const struct store *store);
/* The plan for a crash that may have a full core, as the store is now. */
struct plan reserve_core(const struct plan *allowed, const struct facts *facts, const struct intake *intake,
                         struct store *store);
/* A better plan, if this one lacks room and evicting gives it. */
struct plan reserve_by_evicting(struct plan plan, struct store *store, const struct room_request *request);
/* Makes the plan for the room that there is just now, and claims it. It evicts nothing. */
struct plan reserve_without_evicting(struct situation situation, struct store *store);
