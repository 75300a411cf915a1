/* The headers of an ELF core. Nothing in them is trusted: a core may be any file. */
#include "elfcore/head.h"

#include "base/io.h"

#define NATIVE_DATA (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)

/* The two classes name their fields alike, so one list converts in either direction. */
#define EHDR_FIELDS(from)                                                                                             \
	.e_type = (from).e_type, .e_machine = (from).e_machine, .e_version = (from).e_version,                        \
	.e_phoff = (from).e_phoff, .e_shoff = (from).e_shoff, .e_flags = (from).e_flags, .e_ehsize = (from).e_ehsize, \
	.e_phentsize = (from).e_phentsize, .e_phnum = (from).e_phnum, .e_shentsize = (from).e_shentsize,              \
	.e_shnum = (from).e_shnum
#define PHDR_FIELDS(from)                                                                                           \
	.p_type = (from).p_type, .p_flags = (from).p_flags, .p_offset = (from).p_offset, .p_vaddr = (from).p_vaddr, \
	.p_filesz = (from).p_filesz, .p_memsz = (from).p_memsz, .p_align = (from).p_align

static int fd_read(void *context, void *buffer, size_t length, uint64_t position)
{
	return pread_exact(*(int *)context, buffer, length, position);
}

struct source source_from_fd(int *fd)
{
	return (struct source){ fd_read, fd };
}

uint64_t word_decode(const void *raw, size_t word_bytes)
{
	union {
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} word;
	memcpy(&word, raw, word_bytes);
	return word_bytes == 8 ? word.u64 : word_bytes == 4 ? word.u32 : word.u16;
}

Elf64_Phdr phdr_decode(const void *raw, size_t word_bytes)
{
	union {
		Elf32_Phdr narrow;
		Elf64_Phdr wide;
	} phdr;
	memcpy(&phdr, raw, phdr_bytes(word_bytes));
	return word_bytes == 8 ? phdr.wide : (Elf64_Phdr){ PHDR_FIELDS(phdr.narrow) };
}

size_t phdr_encode(void *raw, const Elf64_Phdr *phdr, size_t word_bytes)
{
	Elf32_Phdr narrow = { PHDR_FIELDS(*phdr) };
	memcpy(raw, word_bytes == 8 ? (const void *)phdr : &narrow, phdr_bytes(word_bytes));
	return phdr_bytes(word_bytes);
}

size_t ehdr_encode(void *raw, const Elf64_Ehdr *ehdr, size_t word_bytes)
{
	Elf32_Ehdr narrow = { EHDR_FIELDS(*ehdr) };
	memcpy(narrow.e_ident, ehdr->e_ident, EI_NIDENT);
	size_t length = word_bytes == 8 ? sizeof(*ehdr) : sizeof(narrow);
	memcpy(raw, word_bytes == 8 ? (const void *)ehdr : &narrow, length);
	return length;
}

size_t core_head_encode_tail(const struct core_head *head, void *raw)
{
	Elf64_Shdr wide = { .sh_size = head->ehdr.e_shnum, .sh_info = head->header_count };
	Elf32_Shdr narrow = { .sh_size = head->ehdr.e_shnum, .sh_info = head->header_count };
	size_t length = head->word_bytes == 8 ? sizeof(wide) : sizeof(narrow);
	memcpy(raw, head->word_bytes == 8 ? (void *)&wide : &narrow, length);
	return head->ehdr.e_phnum == PN_XNUM ? length : 0;
}

static int read_ehdr(struct core_head *head, struct source file)
{
	uint8_t ident[EI_NIDENT];
	int r = 0;
	for (size_t i = 0; i < SELFMAG && r >= 0; i++)
		if ((r = source_read(file, ident, 1, i)) >= 0 && ident[0] != (uint8_t)ELFMAG[i])
			return -ENOEXEC;
	if (r >= 0)
		r = source_read(file, ident, sizeof(ident), 0);
	if (r < 0)
		return r;
	if (ident[EI_DATA] != NATIVE_DATA || (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64))
		return -ENOEXEC;

	head->word_bytes = ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	if (head->word_bytes == 8) {
		r = source_read(file, &head->ehdr, sizeof(head->ehdr), 0);
	} else {
		Elf32_Ehdr narrow = { 0 };
		r = source_read(file, &narrow, sizeof(narrow), 0);
		head->ehdr = (Elf64_Ehdr){ EHDR_FIELDS(narrow) };
		memcpy(head->ehdr.e_ident, ident, sizeof(ident));
	}
	if (r < 0)
		return r;
	if (head->ehdr.e_type != ET_CORE)
		return -ENOEXEC;
	return head->ehdr.e_phentsize == phdr_bytes(head->word_bytes) && head->ehdr.e_phoff <= MIB ? 0 : -EBADMSG;
}

static int count_headers(struct core_head *head, struct source file)
{
	const Elf64_Ehdr *ehdr = &head->ehdr;
	head->header_count = ehdr->e_phnum;

	/* The true count is at the core's very end, but the notes follow the headers without a gap. */
	if (ehdr->e_phnum == PN_XNUM) {
		uint8_t raw[sizeof(Elf64_Phdr)];
		int r = source_read(file, raw, ehdr->e_phentsize, ehdr->e_phoff);
		if (r < 0)
			return r;
		Elf64_Phdr first = phdr_decode(raw, head->word_bytes);
		head->header_count = sub_or_zero(first.p_offset, ehdr->e_phoff) / ehdr->e_phentsize;
		if (first.p_type != PT_NOTE || head->header_count < PN_XNUM)
			return -EBADMSG;
	}
	return head->header_count > 0 && head->header_count <= CORE_MAX_HEADERS ? 0 : -EBADMSG;
}

static int add_header(struct core_head *head, const Elf64_Phdr *phdr)
{
	uint64_t end = add_or_max(phdr->p_offset, phdr->p_filesz);
	if (end > INT64_MAX)
		return -EBADMSG;
	head->core_bytes = MAX(head->core_bytes, end);

	if (phdr->p_type == PT_NOTE && range_bytes(head->notes) == 0) {
		head->notes = (struct range){ phdr->p_offset, end };
		return 0;
	}
	if (phdr->p_type != PT_LOAD) {
		head->has_other_data = true;
		return 0;
	}
	if (phdr->p_filesz > phdr->p_memsz || phdr->p_memsz > UINT64_MAX - phdr->p_vaddr)
		return -EBADMSG;

	head->data_offset = MIN(head->data_offset, phdr->p_offset);
	if (phdr->p_memsz > 0 && !head->too_many_segments)
		*APPEND(head->segments, head->segment_count) = (struct segment){
			{ phdr->p_vaddr, phdr->p_vaddr + phdr->p_memsz }, phdr->p_offset, phdr->p_filesz, phdr->p_flags
		};
	return 0;
}

static int read_headers(struct core_head *head, struct source file)
{
	enum {
		BATCH = 256
	};
	uint8_t raw[BATCH * sizeof(Elf64_Phdr)];
	size_t entry_bytes = head->ehdr.e_phentsize;

	for (uint64_t first = 0; first < head->header_count; first += BATCH) {
		size_t count = MIN(BATCH, head->header_count - first);
		int r = source_read(file, raw, count * entry_bytes, head->ehdr.e_phoff + first * entry_bytes);
		for (size_t i = 0; i < count && r >= 0; i++) {
			Elf64_Phdr phdr = phdr_decode(raw + i * entry_bytes, head->word_bytes);
			r = add_header(head, &phdr);
		}
		if (r < 0)
			return r;
	}
	return 0;
}

static int sort_segments(struct core_head *head)
{
	if (head->segment_count > 0)
		qsort(head->segments, head->segment_count, sizeof(struct segment), range_compare);
	for (size_t i = 1; i < head->segment_count; i++)
		if (head->segments[i].memory.start < head->segments[i - 1].memory.end)
			return -EBADMSG;
	return 0;
}

int core_head_read(struct core_head *ret, struct source file)
{
	AUTO(core_head_free) struct core_head head = { .data_offset = UINT64_MAX };
	int r = read_ehdr(&head, file);
	if (r >= 0)
		r = count_headers(&head, file);
	if (r < 0)
		return r;

	const Elf64_Ehdr *ehdr = &head.ehdr;
	head.too_many_segments = head.header_count > CORE_MAX_SEGMENTS;
	head.core_bytes = MAX(ehdr->e_phoff + head.header_count * ehdr->e_phentsize,
	                      add_or_max(ehdr->e_shoff, (uint64_t)ehdr->e_shnum * ehdr->e_shentsize));
	r = head.core_bytes > INT64_MAX ? -EBADMSG : read_headers(&head, file);
	if (r >= 0)
		r = sort_segments(&head);
	if (r >= 0)
		*ret = TAKE(head, (struct core_head){ 0 });
	return r;
}

void core_head_free(struct core_head *head)
{
	free(head->segments);
	*head = (struct core_head){ 0 };
}

const char *core_head_architecture(const struct core_head *head)
{
	bool wide = head->word_bytes == 8;
	switch (head->ehdr.e_machine) {
	case EM_X86_64:
		return wide ? "x86_64" : "x32";
	case EM_386:
		return "i386";
	case EM_AARCH64:
		return "aarch64";
	case EM_ARM:
		return "arm";
	case EM_RISCV:
		return wide ? "riscv64" : "riscv32";
	case EM_PPC64:
		return "ppc64";
	case EM_S390:
		return wide ? "s390x" : "s390";
	default:
		return "unknown";
	}
}

const struct segment *core_head_next_segment(const struct core_head *head, uint64_t address)
{
	size_t index = range_search(head->segments, head->segment_count, sizeof(struct segment), address);
	return index < head->segment_count ? &head->segments[index] : NULL;
}

const struct segment *core_head_find_segment(const struct core_head *head, uint64_t address)
{
	const struct segment *segment = core_head_next_segment(head, address);
	return segment && range_has(segment_dumped(segment), address) ? segment : NULL;
}

static int core_memory_read(void *context, void *buffer, size_t length, uint64_t address)
{
	const struct core_memory *memory = context;

	for (size_t done = 0; done < length;) {
		const struct segment *segment = core_head_find_segment(memory->head, address);
		if (!segment)
			return -EFAULT;

		size_t step = MIN(length - done, segment_dumped(segment).end - address);
		uint64_t position = memory->by_offset ? segment->offset + (address - segment->memory.start) : address;
		int r = source_read(memory->backing, (char *)buffer + done, step, position);
		if (r < 0)
			return r;
		done += step;
		address += step;
	}
	return 0;
}

struct source core_memory_source(struct core_memory *memory)
{
	return (struct source){ core_memory_read, memory };
}
