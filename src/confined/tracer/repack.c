/* Copies an ELF file's sections into memory, with other bytes for some of them. */
#include "tracer/repack.h"

#include <gelf.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/io.h"
#include "tracer/image.h"

#define COMPRESSED_WITH_ZSTD 2
#define SECTION_ALIGNMENT 16

struct bytes {
	const char *start;
	size_t length;
};

/* Writes a section's new bytes at the header's offset, and sets its size. */
typedef int section_writer(void *context, Elf_Scn *section, const char *name, Elf64_Shdr *header, int fd);

static int put_bytes(struct bytes bytes, Elf64_Shdr *header, int fd)
{
	header->sh_size = bytes.length;
	return pwrite_all(fd, bytes.start, bytes.length, header->sh_offset);
}

static struct bytes bytes_of(const Elf_Data *data)
{
	if (!data || !data->d_buf)
		return (struct bytes){ 0 };
	return (struct bytes){ .start = data->d_buf, .length = data->d_size };
}

/* The code and the data stay out, as in a debug file. The copy has the segments of layout. */
static int copy_sections(Elf *elf, Elf *layout, section_writer *write_section, void *context)
{
	const Elf64_Ehdr *original = elf64_getehdr(elf);
	size_t count, names, segment_count;
	if (!original || elf_getshdrnum(elf, &count) < 0 || elf_getshdrstrndx(elf, &names) < 0 ||
	    elf_getphdrnum(layout, &segment_count) < 0)
		return -1;

	AUTO_CLOSE int fd = memfd_create("debug", MFD_CLOEXEC);
	Elf64_Ehdr file = *original;
	file.e_phoff = sizeof(file);
	file.e_phnum = segment_count;
	file.e_shoff = file.e_phoff + segment_count * sizeof(Elf64_Phdr);
	if (pwrite_all(fd, &file, sizeof(file), 0) < 0 ||
	    pwrite_all(fd, elf64_getphdr(layout), file.e_shoff - file.e_phoff, file.e_phoff) < 0)
		return -1;

	uint64_t end = file.e_shoff + count * sizeof(Elf64_Shdr);
	for (size_t i = 0; i < count; i++) {
		Elf_Scn *section = elf_getscn(elf, i);
		if (!elf64_getshdr(section))
			return -1;
		Elf64_Shdr header = *elf64_getshdr(section);
		if ((header.sh_flags & SHF_ALLOC) && header.sh_type != SHT_NOTE)
			header.sh_type = SHT_NOBITS;
		if (header.sh_type != SHT_NOBITS && header.sh_type != SHT_NULL) {
			header.sh_offset = align_up(end, SECTION_ALIGNMENT);
			if (write_section(context, section, elf_strptr(elf, names, header.sh_name), &header, fd) < 0)
				return -1;
			end = header.sh_offset + header.sh_size;
		}
		if (pwrite_all(fd, &header, sizeof(header), file.e_shoff + i * sizeof(header)) < 0)
			return -1;
	}
	return TAKE(fd, -1);
}

static bool is_zstd(Elf_Scn *section)
{
	const Elf64_Chdr *compression = elf64_getchdr(section);
	return compression && compression->ch_type == COMPRESSED_WITH_ZSTD;
}

static int write_plain(void *context, Elf_Scn *section, const char *name, Elf64_Shdr *header, int fd)
{
	(void)context, (void)name;
	struct bytes bytes = bytes_of(elf_rawdata(section, NULL));
	if (!is_zstd(section))
		return put_bytes(bytes, header, fd);

	const Elf64_Chdr *compression = elf64_getchdr(section);
	AUTO_FREE char *plain = malloc(compression->ch_size);
	if (!plain || ZSTD_decompress(plain, compression->ch_size, bytes.start + sizeof(*compression),
	                              bytes.length - sizeof(*compression)) != compression->ch_size)
		return -EBADMSG;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header->sh_addralign = compression->ch_addralign;
	return put_bytes((struct bytes){ .start = plain, .length = compression->ch_size }, header, fd);
}

int repack_without_zstd(Elf *elf)
{
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
		if (is_zstd(section))
			return copy_sections(elf, elf, write_plain, NULL);
	return -1;
}

int repack_if_compressed(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	int copy_fd = repack_without_zstd(elf);
	elf_end(elf);
	if (copy_fd < 0)
		return fd;
	return copy_fd;
}

static struct range first_segment(Elf *elf)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			return (struct range){ segment.p_vaddr, segment.p_vaddr + segment.p_memsz };
	return (struct range){ 0 };
}

int repack_for_binary(int fd, Elf *binary)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	GElf_Ehdr own, other;
	int copy_fd = -1;
	if (gelf_getehdr(elf, &own) && gelf_getehdr(binary, &other) && own.e_entry == other.e_entry &&
	    (first_segment(elf).start != first_segment(binary).start ||
	     first_segment(elf).end != first_segment(binary).end))
		copy_fd = copy_sections(elf, binary, write_plain, NULL);
	elf_end(elf);
	if (copy_fd < 0)
		return repack_if_compressed(fd);
	return copy_fd;
}

/* One unit's parts of a package's sections. Its strings are among all the others, and are copied out. */
struct split_unit {
	struct bytes parts[9]; /* by the number that the package's index has for a kind of section */
	bool is_standard;      /* of DWARF 5, and not GNU's earlier form */
	char *strings, *string_offsets;
	size_t string_bytes;
};

enum {
	PART_STRING_OFFSETS = 6
};

static const char *name_of_part(const struct split_unit *unit, uint32_t number)
{
	static const char *const names[COUNT(unit->parts)] = {
		[1] = ".debug_info.dwo",
		[3] = ".debug_abbrev.dwo",
		[4] = ".debug_line.dwo",
		[5] = ".debug_loclists.dwo",
		[PART_STRING_OFFSETS] = ".debug_str_offsets.dwo",
		[8] = ".debug_rnglists.dwo",
	};

	if (!unit->is_standard && number == 5)
		return ".debug_loc.dwo";
	if (number >= COUNT(names) || (!unit->is_standard && number == 8))
		return NULL;
	return names[number];
}

/* 0 past the end. */
static uint32_t number_at(struct bytes bytes, uint64_t index)
{
	uint32_t number = 0;
	if (index < bytes.length / sizeof(number))
		memcpy(&number, bytes.start + index * sizeof(number), sizeof(number));
	return number;
}

/* The index has four counts, the IDs, a row's number for each, the kinds of section, and rows of offsets and of sizes.
 */
static bool find_parts(Elf *package, uint64_t id, struct split_unit *unit)
{
	struct bytes index = bytes_of(elf_section_data(package, ".debug_cu_index"));
	uint64_t columns = number_at(index, 1), rows = number_at(index, 2), slots = number_at(index, 3), row = 0;
	if (slots > index.length || columns > COUNT(unit->parts))
		return false;
	for (uint64_t slot = 0; slot < slots; slot++)
		if (number_at(index, 4 + 2 * slot) == (uint32_t)id && number_at(index, 5 + 2 * slot) == id >> 32)
			row = number_at(index, 4 + 2 * slots + slot);

	unit->is_standard = number_at(index, 0) == 5;
	for (uint64_t column = 0, first = 4 + 3 * slots; row > 0 && column < columns; column++) {
		uint32_t kind = number_at(index, first + column);
		uint64_t offset = number_at(index, first + row * columns + column);
		uint64_t length = number_at(index, first + (rows + row) * columns + column);
		if (!name_of_part(unit, kind))
			continue;
		struct bytes whole = bytes_of(elf_section_data(package, name_of_part(unit, kind)));
		if (length > 0 && offset + length <= whole.length)
			unit->parts[kind] = (struct bytes){ .start = whole.start + offset, .length = length };
	}
	return row > 0;
}

static void gather_strings(Elf *package, struct split_unit *unit)
{
	struct bytes all = bytes_of(elf_section_data(package, ".debug_str.dwo")),
		     *offsets = &unit->parts[PART_STRING_OFFSETS];
	FILE *strings = must(open_memstream(&unit->strings, &unit->string_bytes));
	uint32_t *new_offsets = must(calloc(offsets->length + 1, 1));
	for (size_t i = 0; i < offsets->length / sizeof(uint32_t); i++) {
		uint32_t offset = new_offsets[i] = number_at(*offsets, i);
		bool is_header = unit->is_standard && i < 2;
		if (is_header || offset >= all.length)
			continue;
		new_offsets[i] = ftell(strings);
		fwrite(all.start + offset, 1, strnlen(all.start + offset, all.length - offset), strings);
		fputc('\0', strings);
	}
	fclose(strings);
	offsets->start = unit->string_offsets = (char *)new_offsets;
}

static int write_part(void *context, Elf_Scn *section, const char *name, Elf64_Shdr *header, int fd)
{
	const struct split_unit *unit = context;
	struct bytes bytes = { 0 };
	if (header->sh_type == SHT_STRTAB)
		bytes = bytes_of(elf_rawdata(section, NULL));
	if (streq(name, ".debug_str.dwo"))
		bytes = (struct bytes){ .start = unit->strings, .length = unit->string_bytes };
	for (uint32_t kind = 0; kind < COUNT(unit->parts); kind++)
		if (name && streq(name, name_of_part(unit, kind)))
			bytes = unit->parts[kind];
	if (bytes.length == 0)
		header->sh_name = 0;
	header->sh_flags = 0;
	return put_bytes(bytes, header, fd);
}

int repack_split_unit(Elf *package, uint64_t id)
{
	struct split_unit unit = { 0 };
	if (!package || !find_parts(package, id, &unit))
		return -1;
	gather_strings(package, &unit);
	int fd = copy_sections(package, package, write_part, &unit);
	free(unit.strings);
	free(unit.string_offsets);
	return fd;
}
