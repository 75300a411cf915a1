/* What the commands keep for a user from one run to the next. All of it may be deleted at any time. */
#pragma once

#include "store/store.h"

/* A path in corecatch's part of the user's cache, whose folders it does not make. NULL for a user without a home. */
char *cache_path(const char *name);

/* The store's own index is root's, so any other user keeps one of what they can read. Gives a descriptor or -errno. */
int own_index_open(const struct store *store);
/* A failure costs later commands nothing but time. */
void own_index_renew(const struct store *store);
