/* Eviction for a crash that is being captured. While the process is held only files go; the notes are for later. */
#pragma once

#include "store/retention/evict.h"

struct room_request {
	const struct store *store;
	const struct config *config;
	const struct record *record; /* of the new crash */
	struct eviction_notes *notes;
};

/* Evicts if that would free this much, and says whether it did. Older cores then go for the headroom too. */
bool make_room_for_bytes(const struct room_request *request, uint64_t bytes, uint64_t headroom_bytes);
/* Removes older crashes whole if the filesystem is short of inodes. */
void make_room_for_files(const struct room_request *request);
