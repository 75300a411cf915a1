/*
 * The shelf is the debug files that may have any name: those in SymbolPath, and those that were kept with a crash. It
 * is read through once, when the first file is missing from its usual places.
 */
#pragma once

#include "base/json.h"
#include "boundary/core.h"
#include "store/records.h"

/* Before a build ID, it asks for a binary that has its code, and not for the one with the most debug information. */
#define SHELF_CODE_PREFIX "code:"

struct shelf {
	const struct store *store;
	const struct record *record;
	const char *symbol_path;
	struct reader packer;
	json_t *paths, *worths; /* by build ID, and by the name of a file that has none */
};

struct shelf shelf_new(const struct store *store, const struct record *record, const struct settings *settings);
void shelf_close(struct shelf *shelf);

/* The path of the best file with this build ID or name, or NULL. */
const char *shelf_find(struct shelf *shelf, const char *key);
/* Opens such a path. */
int shelf_open(const struct shelf *shelf, const char *path);
/* Opens a path that a binary has chosen: the file that was kept from there, or else this machine's, as the crashed
 * user. */
int shelf_open_named(const struct shelf *shelf, const char *path);

/* Lines are worth more than names, and those more than nothing. */
static inline uint64_t binary_worth(const struct binary_facts *facts)
{
	return facts->has_lines ? 2 : facts->has_names != 0;
}
