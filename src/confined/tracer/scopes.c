/* Walks down the entries of a unit. With split DWARF those lie in a file of their own, and only the lines do not. */
#include "tracer/scopes.h"

#include <dwarf.h>

#include "base/io.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "tracer/repack.h"

#define MAX_DEPTH 128
#define MAX_LINKS 8

uint64_t entry_number(Dwarf_Die *entry, unsigned attribute)
{
	Dwarf_Word number = 0;
	dwarf_formudata(dwarf_attr_integrate(entry, attribute, &(Dwarf_Attribute){ 0 }), &number);
	return number;
}

const char *entry_text(Dwarf_Die *entry, unsigned attribute)
{
	return dwarf_formstring(dwarf_attr_integrate(entry, attribute, &(Dwarf_Attribute){ 0 }));
}

bool entry_has(Dwarf_Die *entry, unsigned attribute)
{
	return dwarf_hasattr_integrate(entry, attribute);
}

bool entry_follow(Dwarf_Die *entry, unsigned attribute)
{
	return dwarf_formref_die(dwarf_attr(entry, attribute, &(Dwarf_Attribute){ 0 }), entry);
}

Dwarf_Die entry_declaration(Dwarf_Die *entry)
{
	Dwarf_Die found = *entry;
	for (int i = 0; i < MAX_LINKS; i++)
		if (!entry_follow(&found, DW_AT_abstract_origin) && !entry_follow(&found, DW_AT_specification))
			break;
	return found;
}

const char *entry_base_type_name(Dwarf_Die *entry)
{
	Dwarf_Die type = *entry;
	for (int i = 0; i < MAX_LINKS && entry_follow(&type, DW_AT_type); i++)
		if (dwarf_diename(&type))
			return dwarf_diename(&type);
	return NULL;
}

Dwarf_Die *entry_first_child(Dwarf_Die *parent, Dwarf_Die *room)
{
	return dwarf_child(parent, room) == 0 ? room : NULL;
}

Dwarf_Die *entry_next(Dwarf_Die *entry)
{
	return dwarf_siblingof(entry, entry) == 0 ? entry : NULL;
}

/*
 * libdw has no call that hands it a .dwo file: it opens the path itself. The tracer may open nothing, so it stands in
 * for the C library's open(), and gives the one file that is on offer. libdw checks by an ID that this is the right
 * one.
 */
static int offered_fd = -1;

int open_offered(void) __asm__("open");
int open_offered_64(void) __asm__("open64");

int open_offered(void)
{
	return dup(offered_fd);
}

int open_offered_64(void)
{
	return dup(offered_fd);
}

/* As the daemon wants it: "/./" stands between the folder of the build and a relative name. */
static char *path_of_split_file(Dwarf_Die *skeleton)
{
	Dwarf_Attribute room;
	const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &room)
	                                            ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &room));
	const char *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &room));
	if (!name || *name == '/')
		return text_escape(name ?: "");
	AUTO_FREE char *path = text_format("%s/./%s", folder ?: "", name);
	return text_escape(path);
}

static int open_split_file(struct module_files *files, Dwarf_Die *skeleton, uint64_t id)
{
	if (files->package_fd >= 0)
		files->package = elf_begin(repack_if_compressed(TAKE(files->package_fd, -1)), ELF_C_READ_MMAP, NULL);
	int fd = repack_split_unit(files->package, id);
	if (fd >= 0 || !files->reply)
		return fd;

	AUTO_FREE char *path = path_of_split_file(skeleton);
	json_object_set_new(object_child(files->reply, "splits"), path, json_true());
	return repack_if_compressed(dup(object_number(files->splits, path, UNKNOWN)));
}

/* The unit that has the entries. libdw looks for it once, and remembers what it has found. */
static Dwarf_Die find_entries(Dwfl_Module *module, Dwarf_Die *unit)
{
	uint8_t type = 0;
	uint64_t id = 0;
	Dwarf_Die split = { 0 };
	if (dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, &id, NULL, NULL) < 0 || type != DW_UT_skeleton)
		return *unit;

	static struct map tried;
	if (map_add_new(&tried, hash_label((uintptr_t)unit->cu).text))
		offered_fd = open_split_file(module_files_of(module), unit, id);
	dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	fd_close(&offered_fd);
	return split.addr ? split : *unit;
}

/* clang writes no table of the units' addresses, and libdw then finds none. */
static bool find_unit(Dwfl_Module *module, uint64_t address, Dwarf_Die *ret, Dwarf_Addr *ret_bias)
{
	/* Its lines tell nothing of a bug, and unpacking them would take longer than all the rest of a trace. */
	const char *path = module ? dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL) : "";
	if (streq(path_basename(path), "libc.so.6"))
		return false;

	Dwarf_Die *unit = dwfl_module_addrdie(module, address, ret_bias);
	if (unit && dwarf_haspc(unit, address - *ret_bias) > 0) {
		*ret = *unit;
		return true;
	}

	Dwarf *dwarf = dwfl_module_getdwarf(module, ret_bias);
	for (Dwarf_CU *each = NULL; dwarf && dwarf_get_units(dwarf, each, &each, NULL, NULL, ret, NULL) == 0;)
		if (dwarf_haspc(ret, address - *ret_bias) > 0)
			return true;
	return false;
}

/* Says whether it has found the address below the parent. */
static bool descend(Dwarf_Die *parent, uint64_t address, unsigned depth, struct scopes *scopes)
{
	if (depth == MAX_DEPTH || scopes->count == MAX_SCOPES)
		return false;
	FOREACH_CHILD(child, parent) {
		int tag = dwarf_tag(child);
		if (dwarf_haspc(child, address) > 0) {
			scopes->items[scopes->count++] = *child;
			descend(child, address, depth + 1, scopes);
			return true;
		}
		/* The code of a lambda lies outside the function in which it is declared. */
		bool may_hold_functions = tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
		                          tag == DW_TAG_class_type || tag == DW_TAG_subprogram ||
		                          tag == DW_TAG_lexical_block;
		if (scopes->count == 0 && may_hold_functions && descend(child, address, depth + 1, scopes))
			return true;
	}
	return false;
}

bool scopes_find(Dwfl_Module *module, uint64_t address, struct scopes *ret)
{
	ret->count = 0;
	if (!find_unit(module, address, &ret->unit, &ret->bias))
		return false;
	Dwarf_Die entries = find_entries(module, &ret->unit);
	descend(&entries, address - ret->bias, 0, ret);
	return true;
}
