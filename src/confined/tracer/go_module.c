/*
 * Finds Go's table in an ELF file without symbols: the runtime's "moduledata" is the data that starts by
 * pointing to it.
 */
#include "tracer/go_module.h"

#include <gelf.h>

#include "base/text.h"

#define MAX_BUILD_INFO_BYTES (256 * KIB)

struct go_module {
	Elf *elf;
	GElf_Addr bias;
	bool is_go, has_table;
	struct go_table table;
	/* A position-independent program may leave its pointers for the loader to fill in. */
	const Elf64_Rela *relocations;
	size_t relocation_count;
};

static int read_file(void *context, void *buffer, size_t length, uint64_t address)
{
	const struct go_module *module = context;
	int r = elf_read(module->elf, 0, buffer, length, address);
	if (r < 0 || length != sizeof(uint64_t) || !is_zero(buffer, length))
		return r;
	FOREACH_N(relocation, module->relocations, module->relocation_count)
		if (relocation->r_offset == address && ELF64_R_SYM(relocation->r_info) == 0)
			memcpy(buffer, &relocation->r_addend, length);
	return 0;
}

/* The table's magic number starts with one of two bytes, and goes on with three of 0xff. */
static bool opens_table(struct go_module *module, uint64_t place, uint64_t pointer)
{
	uint32_t magic = 0;
	return pointer != 0 && elf_read(module->elf, 0, &magic, sizeof(magic), pointer) >= 0 && magic >= 0xfffffff0 &&
	       go_table_open(&module->table, (struct source){ .read = read_file, .context = module }, place);
}

static bool find_table(struct go_module *module)
{
	FOREACH_N(relocation, module->relocations, module->relocation_count)
		if (opens_table(module, relocation->r_offset, relocation->r_addend))
			return true;

	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(module->elf, i, &segment); i++) {
		uint64_t word;
		for (uint64_t place = align_up(segment.p_vaddr, sizeof(word));
		     segment.p_type == PT_LOAD && (segment.p_flags & PF_W) &&
		     place - segment.p_vaddr < segment.p_filesz &&
		     elf_read(module->elf, 0, &word, sizeof(word), place) >= 0;
		     place += sizeof(word))
			if (opens_table(module, place, word))
				return true;
	}
	return false;
}

/* It is made once. */
static const struct go_module *open_module(Dwfl_Module *dwfl_module)
{
	struct module_files *files = module_files_of(dwfl_module);
	if (files->go)
		return files->go;

	struct go_module *module = files->go = must(calloc(1, sizeof(*module)));
	module->elf = dwfl_module_getelf(dwfl_module, &module->bias);
	if (gelf_getclass(module->elf) != ELFCLASS64 || !elf_section_data(module->elf, ".go.buildinfo"))
		return module;

	const Elf_Data *relocations =
		elf_section_data(module->elf, ".rela.dyn") ?: elf_section_data(module->elf, ".rela");
	if (relocations && relocations->d_buf && relocations->d_type == ELF_T_RELA) {
		module->relocations = relocations->d_buf;
		module->relocation_count = relocations->d_size / sizeof(Elf64_Rela);
	}
	module->is_go = true;
	module->has_table = find_table(module);
	return module;
}

struct go_place go_place_find(const struct image *image, uint64_t address)
{
	Dwfl_Module *dwfl_module = image_module(image, address);
	if (!dwfl_module || !open_module(dwfl_module)->has_table)
		return (struct go_place){ 0 };

	const struct go_module *module = open_module(dwfl_module);
	struct go_place place = { .address = address - module->bias };
	place.function = go_table_find(&module->table, place.address);
	if (place.function.description)
		place.table = &module->table;
	return place;
}

const char *go_remark(const struct image *image, const struct frames *frames)
{
	FOREACH_N(frame, frames->items, frames->count) {
		Dwfl_Module *module = image_module(image, frame->address);
		if (module && !frame->function && open_module(module)->is_go && !open_module(module)->has_table)
			return "Its Go frames have no names: the layout of this version of Go is not known.";
	}
	return NULL;
}

void go_find_version(const struct image *image, char **ret_package, char **ret_version)
{
	Dwfl_Module *program = image_module(image, core_notes_auxv(image->notes, AT_ENTRY));
	if (!program || !open_module(program)->has_table)
		return;

	/* The lines of text follow a binary header and the version of Go. */
	const Elf_Data *data = elf_section_data(open_module(program)->elf, ".go.buildinfo");
	const char *start = NULL;
	if (data && data->d_buf)
		start = memmem(data->d_buf, data->d_size, "path\t", strlen("path\t"));
	if (!start)
		return;
	size_t length = data->d_size - (start - (const char *)data->d_buf);
	AUTO_FREE char *text = must(strndup(start, MIN(length, MAX_BUILD_INFO_BYTES)));
	go_parse_build_info(text, ret_package, ret_version);
}
