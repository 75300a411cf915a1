/* The dynamic linker's list of loaded objects, by which a debugger finds the libraries. */
#pragma once

#include "elfcore/notes.h"

#define LINK_MAP_MAX_ENTRIES 4096

struct link_entry {
	uint64_t bias;            /* which for a library is where it starts */
	uint64_t dynamic_address; /* lies inside the object's mappings */
	char *name;               /* as the linker opened it, which may be through a link */
	uint64_t name_address;
};

struct link_map {
	struct link_entry *entries;
	size_t count;
};

/* Follows the list as far as it can be read. A static program has none. */
void link_map_read(struct link_map *map, const struct core_notes *notes, struct source memory);
/* The address of a symbol that a 64-bit object exports, or 0. Its tables are in no core, so memory is a process's. */
uint64_t link_entry_find_symbol(const struct link_entry *entry, struct source memory, const char *name);
void link_map_free(struct link_map *map);
/* For notes that list no files, as before Linux 3.7: adds the program by the auxiliary vector, and then the libraries.
 */
void link_map_infer_files(struct core_notes *notes, struct source memory);
