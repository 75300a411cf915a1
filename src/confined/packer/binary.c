/* What an ELF file has for a trace, and what it says of where the rest is. */
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zlib.h>

#include "packer/jobs.h"

static void put_hex(char *text, const void *bytes, ssize_t length)
{
	for (ssize_t i = 0; i < MIN(length, BUILD_ID_MAX_BYTES); i++)
		sprintf(text + 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
}

/* The section has a path, and then a build ID. */
static void read_shared_link(const Elf_Data *data, struct binary_facts *facts)
{
	if (!data || !data->d_buf || !memchr(data->d_buf, 0, data->d_size))
		return;
	const char *path = data->d_buf;
	snprintf(facts->shared_path, sizeof(facts->shared_path), "%s", path);
	put_hex(facts->shared_id, path + strlen(path) + 1, data->d_size - strlen(path) - 1);
}

static void read_sections(Elf *elf, struct binary_facts *facts)
{
	size_t names;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
			continue;
		const char *name = elf_strptr(elf, names, header.sh_name);
		facts->has_code |= (header.sh_flags & SHF_EXECINSTR) != 0;
		facts->has_names |= header.sh_type == SHT_SYMTAB;
		facts->has_lines |= streq(name, ".debug_info") || streq(name, ".zdebug_info");
		if (streq(name, ".gnu_debugaltlink"))
			read_shared_link(elf_getdata(section, NULL), facts);
	}
}

static uint64_t find_entry_offset(Elf *elf)
{
	GElf_Ehdr header;
	GElf_Phdr segment;
	for (int i = 0; gelf_getehdr(elf, &header) && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			return header.e_entry - (segment.p_vaddr - segment.p_offset);
	return UNKNOWN;
}

int job_binary_facts(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(request->fds[0], ELF_C_READ_MMAP, NULL);
	if (elf_kind(elf) != ELF_K_ELF) {
		elf_end(elf);
		return -ENOEXEC;
	}

	struct binary_facts *facts = reply->owned = must(calloc(1, sizeof(*facts)));
	reply->parts[0] = (struct span){ .bytes = facts, .length = sizeof(*facts) };
	const void *id = NULL;
	ssize_t id_bytes = dwelf_elf_gnu_build_id(elf, &id);
	put_hex(facts->build_id, id, id_bytes);
	snprintf(facts->link, sizeof(facts->link), "%s", dwelf_elf_gnu_debuglink(elf, &facts->link_checksum) ?: "");
	facts->entry_offset = find_entry_offset(elf);
	read_sections(elf, facts);

	size_t length = 0;
	const char *bytes = elf_rawfile(elf, &length);
	if (request->header.numbers[0])
		facts->checksum = crc32_z(0, (const Bytef *)bytes, length);
	elf_end(elf);
	return 0;
}
