/* The C library's balanced tree finds the entries, and a list keeps their order. */
#include "base/map.h"

#include <search.h>

#include "base/text.h"

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

struct map_entry *map_find(const struct map *map, const char *key)
{
	struct map_entry **found = tfind(&(struct map_entry){ .key = (char *)key }, &map->tree, compare_keys);
	if (!found)
		return NULL;
	return *found;
}

struct map_entry *map_add(struct map *map, const char *key)
{
	struct map_entry *entry = map_find(map, key);
	if (entry)
		return entry;

	entry = must(malloc(sizeof(*entry)));
	*entry = (struct map_entry){ .key = text_copy(key), .previous = map->last };
	must(tsearch(entry, &map->tree, compare_keys));
	if (map->last)
		map->last->next = entry;
	else
		map->first = entry;
	map->last = entry;
	map->count++;
	return entry;
}

bool map_add_new(struct map *map, const char *key)
{
	size_t count = map->count;
	map_add(map, key);
	return map->count > count;
}

static void free_entry(void *entry)
{
	free(((struct map_entry *)entry)->key);
	free(((struct map_entry *)entry)->pointer);
	free(entry);
}

void map_remove(struct map *map, const char *key)
{
	struct map_entry *entry = map_find(map, key);
	if (!entry)
		return;

	if (entry->previous)
		entry->previous->next = entry->next;
	else
		map->first = entry->next;
	if (entry->next)
		entry->next->previous = entry->previous;
	else
		map->last = entry->previous;
	map->count--;
	tdelete(entry, &map->tree, compare_keys);
	free_entry(entry);
}

void map_free(struct map *map)
{
	tdestroy(map->tree, free_entry);
	*map = (struct map){ 0 };
}
