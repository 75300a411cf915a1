/*
 * Debug files from the servers in DebuginfodURLs. A courier fetches them, and they stay in the store for the next
 * crash. Together they take at most a quarter of MaxUse, and 4 GiB. Those go first that were not used for the longest
 * time.
 */
#pragma once

#include "answer/symbols/search.h"
#include "base/map.h"

/* Set the first three members, and zero the rest. */
struct downloads {
	struct store *store;
	const struct settings *settings;
	struct symbol_search *search;

	struct map tried; /* the build IDs, and the servers that have failed */
	char *error;      /* why a server could not be asked */
};

/* Says whether the file has arrived. It asks for each ID once. */
bool download(struct downloads *downloads, const char *build_id);
void downloads_close(struct downloads *downloads);

/* Opens one that is in the store. */
int download_open(const struct store *store, const char *build_id);
