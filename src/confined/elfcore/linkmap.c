/*
 * The dynamic linker's list of loaded objects. It lies in the crashed process's memory, so every walk is
 * bounded. This reads just what gdb reads, and the stacks core relies on that.
 */
#include "elfcore/linkmap.h"

#include "base/text.h"

#define MAX_PROGRAM_HEADERS 256
#define MAX_DYNAMIC_BYTES (16 * KIB)
#define MAX_NAMESPACES 16
#define MAX_CHAIN_LENGTH 1024

static int read_words(struct source memory, size_t word_bytes, uint64_t address, uint64_t *words, size_t count)
{
	uint8_t raw[8 * sizeof(uint64_t)];
	int r = source_read(memory, raw, count * word_bytes, address);
	if (r < 0)
		memset(raw, 0, sizeof(raw));
	for (size_t i = 0; i < count; i++)
		words[i] = word_decode(raw + i * word_bytes, word_bytes);
	return r;
}

static struct range find_dynamic(const struct core_notes *notes, struct source memory)
{
	uint64_t table = core_notes_auxv(notes, AT_PHDR), count = core_notes_auxv(notes, AT_PHNUM), bias = 0;
	size_t entry_bytes = phdr_bytes(notes->word_bytes);
	uint8_t raw[MAX_PROGRAM_HEADERS * sizeof(Elf64_Phdr)];
	if (count > MAX_PROGRAM_HEADERS || source_read(memory, raw, count * entry_bytes, table) < 0)
		return (struct range){ 0 };

	for (size_t i = 0; i < count; i++) {
		Elf64_Phdr phdr = phdr_decode(raw + i * entry_bytes, notes->word_bytes);
		if (phdr.p_type == PT_PHDR)
			bias = table - phdr.p_vaddr;
		if (phdr.p_type == PT_DYNAMIC)
			return (struct range){ bias + phdr.p_vaddr, bias + phdr.p_vaddr + phdr.p_memsz };
	}
	return (struct range){ 0 };
}

static uint64_t find_debug(const struct core_notes *notes, struct source memory)
{
	struct range dynamic = find_dynamic(notes, memory);
	uint8_t raw[MAX_DYNAMIC_BYTES];
	size_t length = MIN(range_bytes(dynamic), sizeof(raw)), word = notes->word_bytes;
	if (source_read(memory, raw, length, dynamic.start) < 0)
		return 0;

	for (size_t at = 0; at + 2 * word <= length; at += 2 * word)
		if (word_decode(raw + at, word) == DT_DEBUG)
			return word_decode(raw + at + word, word);
	return 0;
}

static void read_list(struct link_map *map, size_t word_bytes, struct source memory, uint64_t node)
{
	enum {
		BIAS,
		NAME,
		DYNAMIC,
		NEXT,
		PREVIOUS,
		WORDS
	};
	uint64_t words[WORDS];

	for (uint64_t previous = 0; node && map->count < LINK_MAP_MAX_ENTRIES; previous = node, node = words[NEXT]) {
		if (read_words(memory, word_bytes, node, words, WORDS) < 0 || words[PREVIOUS] != previous)
			return;
		*APPEND(map->entries, map->count) =
			(struct link_entry){ .bias = words[BIAS],
			                     .dynamic_address = words[DYNAMIC],
			                     .name_address = words[NAME],
			                     .name = source_text(memory, words[NAME], PATH_MAX) ?: text_copy("") };
	}
}

void link_map_read(struct link_map *map, const struct core_notes *notes, struct source memory)
{
	enum {
		VERSION,
		FIRST_NODE,
		WORDS = 5
	};
	size_t word = notes->word_bytes;
	uint64_t debug = find_debug(notes, memory);

	*map = (struct link_map){ 0 };
	for (unsigned i = 0; debug && i < MAX_NAMESPACES; i++) {
		uint64_t words[WORDS];
		read_words(memory, word, debug, words, WORDS);
		read_list(map, word, memory, words[FIRST_NODE]);

		/* Version 2 chains the namespaces that dlmopen() makes. */
		if ((uint32_t)words[VERSION] < 2)
			break;
		read_words(memory, word, debug + WORDS * word, &debug, 1);
	}
}

/* glibc adds the bias to these addresses where they stand, and musl does not. */
static uint64_t find_table(const struct link_entry *entry, struct source memory, uint64_t wanted_tag)
{
	Elf64_Dyn item;
	for (uint64_t at = 0; at < MAX_DYNAMIC_BYTES; at += sizeof(item)) {
		if (source_read(memory, &item, sizeof(item), entry->dynamic_address + at) < 0 || item.d_tag == DT_NULL)
			break;
		if ((uint64_t)item.d_tag == wanted_tag)
			return item.d_un.d_ptr < entry->bias ? entry->bias + item.d_un.d_ptr : item.d_un.d_ptr;
	}
	return 0;
}

/* The table has a head, a filter and buckets. Each bucket leads to a chain of hashes, whose last one is odd. */
uint64_t link_entry_find_symbol(const struct link_entry *entry, struct source memory, const char *name)
{
	struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	} head;
	uint64_t table = find_table(entry, memory, DT_GNU_HASH);
	if (table == 0 || source_read(memory, &head, sizeof(head), table) < 0 || head.bucket_count == 0)
		return 0;

	uint32_t hash = 5381, index = 0, link = 0;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (uint8_t)*letter;
	uint64_t buckets = table + sizeof(head) + head.filter_words * sizeof(uint64_t);
	uint64_t chains = buckets + head.bucket_count * sizeof(index);
	uint64_t symbols = find_table(entry, memory, DT_SYMTAB), names = find_table(entry, memory, DT_STRTAB);
	source_read(memory, &index, sizeof(index), buckets + hash % head.bucket_count * sizeof(index));

	for (unsigned i = 0; i < MAX_CHAIN_LENGTH && index != 0 && link % 2 == 0; i++, index++) {
		Elf64_Sym symbol;
		if (source_read(memory, &link, sizeof(link), chains + (index - head.first_symbol) * sizeof(link)) < 0 ||
		    source_read(memory, &symbol, sizeof(symbol), symbols + index * sizeof(symbol)) < 0)
			break;
		AUTO_FREE char *found = source_text(memory, names + symbol.st_name, NAME_MAX);
		if (streq(found, name) && symbol.st_shndx != SHN_UNDEF)
			return entry->bias + symbol.st_value;
	}
	return 0;
}

void link_map_free(struct link_map *map)
{
	FOREACH_N(entry, map->entries, map->count)
		free(entry->name);
	free(map->entries);
	*map = (struct link_map){ 0 };
}

/* The notes keep only pointers to the paths, so these stay until the process ends. */
void link_map_infer_files(struct core_notes *notes, struct source memory)
{
	static struct link_map map;
	static char *program;

	/* The program's headers lie in its first page. */
	struct range code = { core_notes_auxv(notes, AT_PHDR) / BLOCK_BYTES * BLOCK_BYTES,
		              core_notes_auxv(notes, AT_ENTRY) + 1 };
	if (code.start == 0 || range_bytes(code) == 0)
		return;
	free(TAKE(program, source_text(memory, core_notes_auxv(notes, AT_EXECFN), PATH_MAX) ?: text_copy(notes->comm)));
	*APPEND(notes->files, notes->file_count) = (struct core_file){ .memory = code, .path = program };

	link_map_free(&map);
	link_map_read(&map, notes, memory);
	FOREACH_N(entry, map.entries, map.count)
		if (*entry->name == '/' && entry->bias != 0 && entry->bias < entry->dynamic_address)
			*APPEND(notes->files, notes->file_count) =
				(struct core_file){ .memory = { entry->bias, entry->dynamic_address + 1 },
				                    .path = entry->name };
	qsort(notes->files, notes->file_count, sizeof(*notes->files), range_compare);
}
