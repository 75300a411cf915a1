/* The command's own folders. */
#pragma once

#include "store/store.h"

/* A path in corecatch's part of the user's cache, whose folders it does not make. NULL for a user without a home. */
char *cache_path(const char *name);

/* The store's own index is root's, so any other user keeps one of what they can read. Gives a descriptor or -errno. */
int own_index_open(const struct store *store);
/* A failure costs later commands nothing but time. */
void own_index_renew(const struct store *store);

/* A private folder for the length of one command. */
struct scratch {
	char *path;
	int fd;
};

#define SCRATCH_NONE ((struct scratch){ .fd = -1 })

/* Gives an exit status. From here on Ctrl-C is deferred, so that the folder can be removed. */
int scratch_make(struct scratch *scratch);
void scratch_remove(struct scratch *scratch);
