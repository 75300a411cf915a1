/*
 * Names come from Go's table, from the symbols and from DWARF. libdw searches symbols one by one, so answers are
 * kept.
 */
#include "tracer/symbols.h"

#include <dwarf.h>
#include <gelf.h>

#include "base/io.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "explain/names.h"
#include "runtime/demangle.h"
#include "tracer/go_module.h"
#include "tracer/image.h"
#include "tracer/scopes.h"

/* All that is known of one address. */
struct place {
	uint64_t address;
	const char *symbol; /* mangled, or NULL */
	uint64_t start, end;
	bool has_frames;
	struct frames frames;
};

static struct map places; /* by address */

/*
 * In a stripped program a place needs some other name for the signature. Its offset in the file would move with every
 * build. But even such a program lists its functions, for unwinding. A function is known by its length, and by its rank
 * among those of that length. No two in one file are alike so, and a change elsewhere seldom moves it.
 */

/* Reads the sorted table in .eh_frame_hdr, in the one form in which linkers write it. */

#define MAX_FUNCTIONS 4000000U
/* Its version, and how the three things that follow are encoded: each in 32 bits. */
#define USUAL_FORM "\x01\x1b\x03\x3b"

static void list_functions(Elf *elf, uint64_t table, struct ranges *functions)
{
	struct {
		char form[4];
		uint32_t frames, count;
	} header;
	if (elf_read(elf, 0, &header, sizeof(header), table) < 0 ||
	    memcmp(header.form, USUAL_FORM, sizeof(header.form)) != 0)
		return;

	for (uint64_t i = 0; i < MIN(header.count, MAX_FUNCTIONS); i++) {
		struct {
			int32_t start, description;
		} entry;
		struct {
			uint32_t bytes, common_part, start, length;
		} description;
		if (elf_read(elf, 0, &entry, sizeof(entry), table + sizeof(header) + i * sizeof(entry)) < 0 ||
		    elf_read(elf, 0, &description, sizeof(description), table + entry.description) < 0)
			return;
		ranges_add(functions, (struct range){ table + entry.start, table + entry.start + description.length });
	}
}

/* "#LENGTH.RANK+0xOFFSET", or NULL if the binary has no such list. */
static char *landmark_find(Dwfl_Module *module, uint64_t address)
{
	GElf_Addr bias = 0;
	Elf *elf = dwfl_module_getelf(module, &bias);
	if (!elf)
		return NULL;

	struct ranges *functions = &module_files_of(module)->functions;
	GElf_Phdr segment;
	for (int i = 0; functions->count == 0 && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME)
			list_functions(elf, segment.p_vaddr, functions);

	size_t index = range_search(functions->items, functions->count, sizeof(struct range), address - bias), rank = 0;
	if (index == functions->count || !range_has(functions->items[index], address - bias))
		return NULL;
	struct range own = functions->items[index];
	FOREACH_N(other, functions->items, index)
		rank += range_bytes(*other) == range_bytes(own);
	return text_format("#%" PRIu64 ".%zu+0x%" PRIx64, range_bytes(own), rank, address - bias - own.start);
}

static struct place *find_place(const struct image *image, uint64_t address)
{
	struct map_entry *known = map_add(&places, hash_label(address).text);
	if (known->pointer)
		return known->pointer;

	struct place *place = known->pointer = must(calloc(1, sizeof(*place)));
	place->address = address;

	struct go_place go = go_place_find(image, address);
	GElf_Off offset = 0;
	GElf_Sym symbol = { 0 };
	if (go.table) {
		place->symbol = go_function_name(go.table, go.function);
		offset = go.address - go.function.entry;
	} else {
		place->symbol =
			dwfl_module_addrinfo(image_module(image, address), address, &offset, &symbol, NULL, NULL, NULL);
	}
	if (place->symbol) {
		place->start = address - offset;
		place->end = place->start + symbol.st_size;
	}
	return place;
}

uint64_t symbols_function_start(const struct image *image, uint64_t address)
{
	return find_place(image, address)->start;
}

bool symbols_function_ends_at(const struct image *image, uint64_t address)
{
	return find_place(image, address - 1)->end == address;
}

/* Rust's older mangling is also valid for C++, so it is tried first. */
char *symbols_demangle(const char *symbol)
{
	if (!symbol)
		return NULL;
	AUTO_FREE char *plain = must(strndup(symbol, strcspn(symbol, "@")));
	char *demangled = rust_demangle(plain, DMGL_NO_OPTS);
	if (!demangled)
		demangled = cplus_demangle_v3(plain, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
	return demangled ?: TAKE(plain, NULL);
}

/* gcc gives no mangled name to what only one file can call, such as a lambda. The scopes around it say the same. */
static char *name_of_call(Dwarf_Die *call, bool has_scopes)
{
	char *name = symbols_demangle(entry_text(call, DW_AT_linkage_name));
	if (name || !has_scopes || !dwarf_diename(call))
		return name ?: text_copy_or_null(dwarf_diename(call));

	Dwarf_Die declaration = entry_declaration(call);
	AUTO_FREE Dwarf_Die *outer = NULL;
	name = text_copy(dwarf_diename(call));
	for (int i = 1, count = dwarf_getscopes_die(&declaration, &outer); i < count - 1; i++) {
		int tag = dwarf_tag(&outer[i]);
		AUTO_FREE char *scope = text_copy_or_null(dwarf_diename(&outer[i]));
		if (tag == DW_TAG_subprogram)
			free(TAKE(scope, name_of_call(&outer[i], true)));
		if (!scope && (tag == DW_TAG_structure_type || tag == DW_TAG_class_type))
			scope = text_copy("{lambda}");
		if (scope)
			text_set(&name, "%s::%s", scope, name);
		if (tag == DW_TAG_subprogram)
			break;
	}
	return name;
}

static bool takes_text(Dwarf_Die *function)
{
	Dwarf_Die declaration = entry_declaration(function);
	FOREACH_CHILD(child, &declaration) {
		if (dwarf_tag(child) == DW_TAG_unspecified_parameters)
			return true;
		const char *type = entry_base_type_name(child) ?: "";
		if (dwarf_tag(child) == DW_TAG_formal_parameter &&
		    (streq(type, "char") || strcasestr(type, "string") || streq(type, "&str")))
			return true;
	}
	return false;
}

static void add_function(struct frames *frames, char *name, Dwarf_Die *entry, const char *file, int line)
{
	*APPEND(frames->items, frames->count) = (struct stack_frame){
		.function = name,
		.file = text_copy_or_null(file),
		.line = MAX(line, 0),
		.is_inlined = entry && dwarf_tag(entry) == DW_TAG_inlined_subroutine,
		.never_returns = entry && entry_has(entry, DW_AT_noreturn),
		.takes_text = entry && takes_text(entry),
	};
}

/* The innermost call is at the address's own line, and each of the others where it calls the one before. */
static void add_native_frames(Dwfl_Module *module, const struct place *place, struct frames *frames)
{
	struct scopes scopes;
	Dwarf_Files *files = NULL;
	const char *file = NULL;
	int line = 0;
	bool is_cxx = false;
	if (scopes_find(module, place->address, &scopes)) {
		Dwarf_Line *source = dwarf_getsrc_die(&scopes.unit, place->address - scopes.bias);
		file = dwarf_linesrc(source, NULL, NULL);
		dwarf_lineno(source, &line);
		dwarf_getsrcfiles(&scopes.unit, &files, NULL);
		is_cxx = strstr(entry_text(&scopes.unit, DW_AT_producer) ?: "", "GNU C++") ||
		         text_after(place->symbol ?: "", "_Z");
	}

	for (size_t i = scopes.count; i-- > 0;) {
		Dwarf_Die *call = &scopes.items[i];
		if (dwarf_tag(call) != DW_TAG_inlined_subroutine)
			continue;
		add_function(frames, name_of_call(call, is_cxx), call, file, line);
		file = dwarf_filesrc(files, entry_number(call, DW_AT_call_file), NULL, NULL);
		line = entry_number(call, DW_AT_call_line);
	}
	add_function(frames, symbols_demangle(place->symbol), scopes.count > 0 ? scopes.items : NULL, file, line);
}

Dwarf_Frame *symbols_unwind_rule(const struct image *image, uint64_t address, Dwarf_Addr *ret_bias)
{
	Dwfl_Module *module = image_module(image, address);
	Dwarf_Frame *rule = NULL;
	Dwarf_CFI *tables = dwfl_module_eh_cfi(module, ret_bias);
	if (tables && dwarf_cfi_addrframe(tables, address - *ret_bias, &rule) == 0)
		return rule;
	tables = dwfl_module_dwarf_cfi(module, ret_bias);
	if (tables && dwarf_cfi_addrframe(tables, address - *ret_bias, &rule) == 0)
		return rule;
	return NULL;
}

static void describe_place(const struct image *image, struct place *place)
{
	Dwfl_Module *module = image_module(image, place->address);
	struct go_place go = go_place_find(image, place->address);
	if (go.table)
		go_add_frames(go.table, go.function, go.address, &place->frames);
	else
		add_native_frames(module, place, &place->frames);

	/* A binary that was not kept is still named in the notes. */
	Dwarf_Addr start = 0;
	const char *path = dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
	const struct core_file *file = core_notes_find_file(image->notes, place->address);
	if (!path && file) {
		path = file->path;
		start = file->memory.start;
	}

	FOREACH_N(frame, place->frames.items, place->frames.count) {
		frame->module = text_copy_or_null(path);
		frame->module_offset = place->address - start;
		frame->is_generated = !path && image_is_generated_code(image, place->address);
		if (!frame->function && !module_is_installed_library(path))
			frame->landmark = landmark_find(module, place->address);
	}
}

void symbols_add_frames(const struct image *image, uint64_t address, struct frames *frames)
{
	struct place *place = find_place(image, address);
	if (!TAKE(place->has_frames, true))
		describe_place(image, place);

	FOREACH_N(known, place->frames.items, place->frames.count) {
		struct stack_frame *frame = APPEND(frames->items, frames->count);
		*frame = *known;
		frame->module = text_copy_or_null(known->module);
		frame->landmark = text_copy_or_null(known->landmark);
		frame->function = text_copy_or_null(known->function);
		frame->file = text_copy_or_null(known->file);
	}
}

static const char *find_import(Elf *elf, Elf_Scn *relocations, const GElf_Shdr *header, uint64_t place)
{
	Elf_Scn *table = elf_getscn(elf, header->sh_link);
	GElf_Shdr table_header;
	GElf_Rela relocation;
	GElf_Sym symbol;
	for (int i = 0; gelf_getrela(elf_getdata(relocations, NULL), i, &relocation); i++)
		if (relocation.r_offset == place && gelf_getshdr(table, &table_header) &&
		    gelf_getsym(elf_getdata(table, NULL), GELF_R_SYM(relocation.r_info), &symbol))
			return elf_strptr(elf, table_header.sh_link, symbol.st_name);
	return NULL;
}

const char *symbols_import_at(const struct image *image, uint64_t place)
{
	GElf_Addr bias = 0;
	Elf *elf = dwfl_module_getelf(image_module(image, place), &bias);
	const char *name = NULL;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; elf && !name && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
			name = find_import(elf, section, &header, place - bias);
	return name;
}

char *symbols_variable_at(const struct image *image, uint64_t address)
{
	if (!image_module(image, address) || find_place(image, address)->start != address)
		return NULL;
	return symbols_demangle(find_place(image, address)->symbol);
}

struct search {
	const struct image *image;
	const char *library, *name;
	uint64_t address;
};

static int search_module(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr start, void *context)
{
	struct search *search = context;
	(void)data, (void)start;
	bool is_program = module == image_module(search->image, core_notes_auxv(search->image->notes, AT_ENTRY)) ||
	                  !strstr(path_basename(path), ".so");
	if (!is_program && !text_after(path_basename(path), search->library))
		return DWARF_CB_OK;

	for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address;
		GElf_Word section;
		const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, &section, NULL, NULL);
		const char *version = text_after(name ?: "", search->name);
		if (version && (!*version || *version == '@') && section != SHN_UNDEF) {
			search->address = address;
			return DWARF_CB_ABORT;
		}
	}
	return DWARF_CB_OK;
}

static uint64_t find_symbol(void *context, const char *library, const char *name)
{
	struct search search = { .image = context, .library = library, .name = name };
	dwfl_getmodules(search.image->dwfl, search_module, &search, 0);
	return search.address;
}

static const char *name_at(void *image, uint64_t address)
{
	if (!image_module(image, address))
		return NULL;
	return find_place(image, address)->symbol;
}

static bool is_constant(void *image, uint64_t address)
{
	GElf_Addr bias = 0;
	Elf *elf = dwfl_module_getelf(image_module(image, address), &bias);
	return elf_read(elf, PF_W, &(char){ 0 }, 1, address - bias) >= 0;
}

struct symbols symbols_of(struct image *image)
{
	return (struct symbols){
		.find = find_symbol, .name_at = name_at, .is_constant = is_constant, .context = image
	};
}
