/* A map from texts to a number and a pointer. It serves as a set too, and keeps the order in which keys were added. */
#pragma once

#include "base/base.h"

/* It stays at its address until it is removed. */
struct map_entry {
	char *key;
	uint64_t number;
	void *pointer; /* it is freed with the entry */
	struct map_entry *previous, *next;
};

/* Zeroed, it is empty. */
struct map {
	void *tree;
	struct map_entry *first, *last;
	size_t count;
};

#define FOREACH_ENTRY(entry, map) for (struct map_entry * (entry) = (map)->first; (entry); (entry) = (entry)->next)

/* NULL if there is none. */
struct map_entry *map_find(const struct map *map, const char *key);
/* Gives the key's entry, which is added with zeros if need be. */
struct map_entry *map_add(struct map *map, const char *key) __attribute__((returns_nonnull));
/* Adds the key, and says whether it is new. */
bool map_add_new(struct map *map, const char *key);
/* A key that is not there is no error. */
void map_remove(struct map *map, const char *key);
void map_free(struct map *map);
