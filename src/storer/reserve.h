/* Fits the handler's plan to the store, and claims the room for it. */
#pragma once

#include "crash/plan.h"
#include "store/retention/make_room.h"

/* The plan for the room that there is, or that evicting older cores gives. */
struct plan reserve_room(struct situation situation, struct store *store, const struct room_request *request);
