/*
 * The records that every node has uploaded to UploadTo. They are copied into a cache, and nothing in them is
 * trusted.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "base/text.h"
#include "config/settings.h"
#include "crash/record.h"

struct fleet {
	const struct settings *settings;
	char *cache;
	struct reader *packer; /* reads the records, which any node may have written */
	int cache_fd;
	struct map listing; /* by its path below UploadTo: the size of each record and bundle */
};

#define FLEET_NONE ((struct fleet){ .cache_fd = -1 })

/* Lists the remote, and fetches the records that the cache lacks. Gives an exit status. */
int fleet_open(struct fleet *fleet, const struct settings *settings);
void fleet_close(struct fleet *fleet);

/* Visits each record by its path, and each bundle that has none. Then it says what it could not read. */
void fleet_each(const struct fleet *fleet, void (*visit)(const struct record *record, const char *path, void *context),
                void *context);
/* The brief record at such a path, or NULL. Of a bundle it gives what the path tells. */
struct record *fleet_load(const struct fleet *fleet, const char *path);
/* The address of the crash's bundle, or NULL if only its record was uploaded. */
char *fleet_bundle_address(const struct fleet *fleet, const char *path);
