/* Reads the sorted table in .eh_frame_hdr, in the one form in which linkers write it. */
#include "tracer/landmarks.h"

#include <gelf.h>

#include "base/text.h"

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

char *landmark_find(Dwfl_Module *module, uint64_t address)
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
