/*
 * The search for debug files that may have any name: those in SymbolPath, and those that were kept with a crash. They
 * are read through once, when the first file is missing from its usual places.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "boundary/core.h"
#include "store/records.h"

/* Before a build ID, it asks for a binary that has its code, and not for the one with the most debug information. */
#define SEARCH_CODE_PREFIX "code:"

struct symbol_search {
	const struct store *store;
	const struct record *record;
	const char *symbol_path;
	struct reader packer;
	bool has_looked;
	struct map found; /* by build ID, and by the name of a file that has none: the best path, and its worth */
};

struct symbol_search search_new(const struct store *store, const struct record *record,
                                const struct settings *settings);
void search_close(struct symbol_search *search);

/* The path of the best file with this build ID or name, or NULL. */
const char *search_find(struct symbol_search *search, const char *key);
/* Opens such a path. */
int search_open(const struct symbol_search *search, const char *path);
/* Opens a path that a binary has chosen: the file that was kept from there, or else this machine's, as the crashed
 * user. */
int search_open_named(const struct symbol_search *search, const char *path);

/* Lines are worth more than names, and those more than nothing. */
static inline uint64_t binary_worth(const struct binary_facts *facts)
{
	return facts->has_lines ? 2 : facts->has_names != 0;
}
