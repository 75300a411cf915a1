/* What the debug information has for an address: its unit, and the function, blocks and inlined calls around it. */
#pragma once

#include "tracer/image.h"

#define MAX_SCOPES 96

struct scopes {
	Dwarf_Addr bias;
	Dwarf_Die unit;              /* which has the lines */
	Dwarf_Die items[MAX_SCOPES]; /* the outermost first */
	size_t count;
};

/* False if there is no debug information for the address. */
bool scopes_find(Dwfl_Module *module, uint64_t address, struct scopes *ret);

/* These also look where the entry says that its description goes on. They give 0 or NULL for what is missing. */
uint64_t entry_number(Dwarf_Die *entry, unsigned attribute);
const char *entry_text(Dwarf_Die *entry, unsigned attribute);
bool entry_has(Dwarf_Die *entry, unsigned attribute);
/* Changes the entry to the one that the attribute refers to, if it has that. */
bool entry_follow(Dwarf_Die *entry, unsigned attribute);
/* The entry in which a function is declared, among its scopes. */
Dwarf_Die entry_declaration(Dwarf_Die *entry);
/* The first name in its type, past pointers, references and qualifiers. */
const char *entry_base_type_name(Dwarf_Die *entry);

#define FOREACH_CHILD(child, parent)                                                                 \
	for (Dwarf_Die child##_room, *(child) = entry_first_child((parent), &child##_room); (child); \
	     (child) = entry_next(child))
Dwarf_Die *entry_first_child(Dwarf_Die *parent, Dwarf_Die *room);
Dwarf_Die *entry_next(Dwarf_Die *entry);
