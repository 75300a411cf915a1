/* The headers of an ELF core. Nothing in them is trusted: a core may be any file. */
#include "elfcore/head.h"

#define NATIVE_DATA (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)

#define HEADERS_AT_ONCE 1024U

/* The two classes name their fields alike, so one list converts in either direction. */
#define EHDR_FIELDS(from)                                                                                             \
	.e_type = (from).e_type, .e_machine = (from).e_machine, .e_version = (from).e_version,                        \
	.e_phoff = (from).e_phoff, .e_shoff = (from).e_shoff, .e_flags = (from).e_flags, .e_ehsize = (from).e_ehsize, \
	.e_phentsize = (from).e_phentsize, .e_phnum = (from).e_phnum, .e_shentsize = (from).e_shentsize,              \
	.e_shnum = (from).e_shnum
#define PHDR_FIELDS(from)                                                                                           \
	.p_type = (from).p_type, .p_flags = (from).p_flags, .p_offset = (from).p_offset, .p_vaddr = (from).p_vaddr, \
	.p_filesz = (from).p_filesz, .p_memsz = (from).p_memsz, .p_align = (from).p_align

uint64_t word_decode(const void *raw, size_t word_bytes)
{
	/* A copy of a fixed size is one instruction, and stacks are searched word by word. */
	union {
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} word;
	if (word_bytes == 8) {
		memcpy(&word.u64, raw, sizeof(word.u64));
		return word.u64;
	}
	if (word_bytes == 4) {
		memcpy(&word.u32, raw, sizeof(word.u32));
		return word.u32;
	}
	memcpy(&word.u16, raw, sizeof(word.u16));
	return word.u16;
}

size_t phdr_bytes(size_t word_bytes)
{
	if (word_bytes == 8)
		return sizeof(Elf64_Phdr);
	return sizeof(Elf32_Phdr);
}

Elf64_Phdr phdr_decode(const void *raw, size_t word_bytes)
{
	union {
		Elf32_Phdr narrow;
		Elf64_Phdr wide;
	} phdr;
	memcpy(&phdr, raw, phdr_bytes(word_bytes));
	if (word_bytes == 8)
		return phdr.wide;
	return (Elf64_Phdr){ PHDR_FIELDS(phdr.narrow) };
}

static size_t put_bytes(void *raw, const void *data, size_t length)
{
	memcpy(raw, data, length);
	return length;
}

size_t phdr_encode(void *raw, const Elf64_Phdr *phdr, size_t word_bytes)
{
	if (word_bytes == 8)
		return put_bytes(raw, phdr, sizeof(*phdr));
	Elf32_Phdr narrow = { PHDR_FIELDS(*phdr) };
	return put_bytes(raw, &narrow, sizeof(narrow));
}

size_t ehdr_encode(void *raw, const Elf64_Ehdr *ehdr, size_t word_bytes)
{
	if (word_bytes == 8)
		return put_bytes(raw, ehdr, sizeof(*ehdr));
	Elf32_Ehdr narrow = { EHDR_FIELDS(*ehdr) };
	memcpy(narrow.e_ident, ehdr->e_ident, EI_NIDENT);
	return put_bytes(raw, &narrow, sizeof(narrow));
}

size_t core_head_encode_tail(const struct core_head *head, void *raw)
{
	if (head->ehdr.e_phnum != PN_XNUM)
		return 0;

	Elf64_Shdr wide = { .sh_size = head->ehdr.e_shnum, .sh_info = head->header_count };
	Elf32_Shdr narrow = { .sh_size = head->ehdr.e_shnum, .sh_info = head->header_count };
	if (head->word_bytes == 8)
		return put_bytes(raw, &wide, sizeof(wide));
	return put_bytes(raw, &narrow, sizeof(narrow));
}

static enum head_status read_ehdr(struct core_head *head, struct source file)
{
	/* Byte by byte, so that even a very short input is known to be no core. */
	uint8_t ident[EI_NIDENT];
	for (size_t i = 0; i < SELFMAG; i++) {
		if (source_read(file, &ident[i], 1, i) < 0)
			return HEAD_UNREADABLE;
		if (ident[i] != (uint8_t)ELFMAG[i])
			return HEAD_NOT_A_CORE;
	}
	if (source_read(file, ident, sizeof(ident), 0) < 0)
		return HEAD_UNREADABLE;
	if (ident[EI_DATA] != NATIVE_DATA || (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64))
		return HEAD_NOT_A_CORE;

	if (ident[EI_CLASS] == ELFCLASS64) {
		if (source_read(file, &head->ehdr, sizeof(head->ehdr), 0) < 0)
			return HEAD_UNREADABLE;
		head->word_bytes = 8;
	} else {
		Elf32_Ehdr narrow = { 0 };
		if (source_read(file, &narrow, sizeof(narrow), 0) < 0)
			return HEAD_UNREADABLE;
		head->ehdr = (Elf64_Ehdr){ EHDR_FIELDS(narrow) };
		memcpy(head->ehdr.e_ident, ident, sizeof(ident));
		head->word_bytes = 4;
	}

	if (head->ehdr.e_type != ET_CORE)
		return HEAD_NOT_A_CORE;
	if (head->ehdr.e_phentsize != phdr_bytes(head->word_bytes) || head->ehdr.e_phoff > MIB)
		return HEAD_CORRUPT;
	head->architecture = architecture_find(head->ehdr.e_machine, head->word_bytes);
	return HEAD_VALID;
}

static enum head_status count_headers(struct core_head *head, struct source file)
{
	const Elf64_Ehdr *ehdr = &head->ehdr;
	head->header_count = ehdr->e_phnum;

	/* The true count is at the core's very end, but the notes follow the headers without a gap. */
	if (ehdr->e_phnum == PN_XNUM) {
		uint8_t raw[sizeof(Elf64_Phdr)];
		if (source_read(file, raw, ehdr->e_phentsize, ehdr->e_phoff) < 0)
			return HEAD_UNREADABLE;
		Elf64_Phdr first = phdr_decode(raw, head->word_bytes);
		head->header_count = sub_or_zero(first.p_offset, ehdr->e_phoff) / ehdr->e_phentsize;
		if (first.p_type != PT_NOTE || head->header_count < PN_XNUM)
			return HEAD_CORRUPT;
	}
	if (head->header_count == 0 || head->header_count > CORE_MAX_HEADERS)
		return HEAD_CORRUPT;

	head->too_many_segments = head->header_count > CORE_MAX_SEGMENTS;
	head->core_bytes = MAX(ehdr->e_phoff + head->header_count * ehdr->e_phentsize,
	                       add_or_max(ehdr->e_shoff, (uint64_t)ehdr->e_shnum * ehdr->e_shentsize));
	if (head->core_bytes > INT64_MAX)
		return HEAD_CORRUPT;
	return HEAD_VALID;
}

/* False if the header is absurd. */
static bool add_header(struct core_head *head, const Elf64_Phdr *phdr, uint64_t phdr_offset)
{
	uint64_t end = add_or_max(phdr->p_offset, phdr->p_filesz);
	if (end > INT64_MAX)
		return false;
	head->core_bytes = MAX(head->core_bytes, end);

	if (phdr->p_type == PT_NOTE && range_bytes(head->notes) == 0) {
		head->notes = (struct range){ .start = phdr->p_offset, .end = end };
		return true;
	}
	if ((phdr->p_type == PT_LOAD || phdr->p_type == PT_NULL) && (phdr->p_flags & PF_X) && !head->too_many_segments)
		ranges_add(&head->code, (struct range){ phdr->p_vaddr, add_or_max(phdr->p_vaddr, phdr->p_memsz) });
	if (phdr->p_type != PT_LOAD) {
		head->has_other_data = true;
		return true;
	}
	if (phdr->p_filesz > phdr->p_memsz || phdr->p_memsz > UINT64_MAX - phdr->p_vaddr)
		return false;

	head->data_offset = MIN(head->data_offset, phdr->p_offset);
	if (phdr->p_memsz > 0 && !head->too_many_segments)
		*APPEND(head->segments, head->segment_count) = (struct segment){
			.memory = { .start = phdr->p_vaddr, .end = phdr->p_vaddr + phdr->p_memsz },
			.offset = phdr->p_offset,
			.file_bytes = phdr->p_filesz,
			.flags = phdr->p_flags,
			.sizes_offset = phdr_offset + 4 * head->word_bytes, /* in both classes */
		};
	return true;
}

static enum head_status read_headers(struct core_head *head, struct source file)
{
	uint8_t raw[HEADERS_AT_ONCE * sizeof(Elf64_Phdr)];
	size_t entry_bytes = head->ehdr.e_phentsize;

	for (uint64_t first = 0; first < head->header_count; first += HEADERS_AT_ONCE) {
		size_t count = MIN(HEADERS_AT_ONCE, head->header_count - first);
		if (source_read(file, raw, count * entry_bytes, head->ehdr.e_phoff + first * entry_bytes) < 0)
			return HEAD_UNREADABLE;
		for (size_t i = 0; i < count; i++) {
			Elf64_Phdr phdr = phdr_decode(raw + i * entry_bytes, head->word_bytes);
			if (!add_header(head, &phdr, head->ehdr.e_phoff + (first + i) * entry_bytes))
				return HEAD_CORRUPT;
		}
	}

	if (head->segment_count > 0)
		qsort(head->segments, head->segment_count, sizeof(struct segment), range_compare);
	for (size_t i = 1; i < head->segment_count; i++)
		if (head->segments[i].memory.start < head->segments[i - 1].memory.end)
			return HEAD_CORRUPT;
	return HEAD_VALID;
}

enum head_status core_head_read(struct core_head *ret, struct source file)
{
	AUTO(core_head_free) struct core_head head = { .data_offset = UINT64_MAX };
	enum head_status status = read_ehdr(&head, file);
	if (status == HEAD_VALID)
		status = count_headers(&head, file);
	if (status == HEAD_VALID)
		status = read_headers(&head, file);
	if (status == HEAD_VALID)
		*ret = TAKE(head, (struct core_head){ 0 });
	return status;
}

void core_head_free(struct core_head *head)
{
	free(head->segments);
	ranges_free(&head->code);
	*head = (struct core_head){ 0 };
}

const struct segment *core_head_next_segment(const struct core_head *head, uint64_t address)
{
	size_t index = range_search(head->segments, head->segment_count, sizeof(struct segment), address);
	if (index == head->segment_count)
		return NULL;
	return &head->segments[index];
}

const struct segment *core_head_find_segment(const struct core_head *head, uint64_t address)
{
	const struct segment *segment = core_head_next_segment(head, address);
	if (!segment || !range_has(segment_dumped(segment), address))
		return NULL;
	return segment;
}

static int core_memory_read(void *context, void *buffer, size_t length, uint64_t address)
{
	const struct core_memory *memory = context;

	for (size_t done = 0; done < length;) {
		const struct segment *segment = core_head_find_segment(memory->head, address);
		if (!segment)
			return -EFAULT;

		size_t step = MIN(length - done, segment_dumped(segment).end - address);
		uint64_t position = address;
		if (memory->by_offset)
			position = segment->offset + (address - segment->memory.start);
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
	return (struct source){ .read = core_memory_read, .context = memory };
}

/* Makes the headers of a core that lacks the data of some segments. */

struct gaps {
	const struct ranges *ranges;
	uint64_t *bytes_before; /* for each range, and for the end */
};

static size_t first_gap_from(const struct gaps *gaps, uint64_t offset)
{
	return range_search(gaps->ranges->items, gaps->ranges->count, sizeof(struct range), offset);
}

static uint64_t move_up(const struct gaps *gaps, uint64_t offset)
{
	return offset - gaps->bytes_before[first_gap_from(gaps, offset)];
}

static bool is_left_out(const struct gaps *gaps, uint64_t offset)
{
	size_t index = first_gap_from(gaps, offset);
	return index < gaps->ranges->count && gaps->ranges->items[index].start == offset;
}

static void change_raw_headers(const struct core_head *head, uint8_t *raw, const struct gaps *gaps)
{
	for (uint64_t i = 0; i < head->header_count; i++) {
		uint8_t *place = raw + head->ehdr.e_phoff + i * head->ehdr.e_phentsize;
		Elf64_Phdr phdr = phdr_decode(place, head->word_bytes);
		if (is_left_out(gaps, phdr.p_offset))
			phdr.p_filesz = 0;
		phdr.p_offset = move_up(gaps, phdr.p_offset);
		phdr_encode(place, &phdr, head->word_bytes);
	}
	ehdr_encode(raw, &head->ehdr, head->word_bytes);
}

void core_head_leave_out(struct core_head *head, uint8_t *raw, const struct ranges *left_out)
{
	AUTO_FREE uint64_t *bytes_before = must(calloc(left_out->count + 1, sizeof(uint64_t)));
	for (size_t i = 0; i < left_out->count; i++)
		bytes_before[i + 1] = bytes_before[i] + range_bytes(left_out->items[i]);
	struct gaps gaps = { .ranges = left_out, .bytes_before = bytes_before };

	FOREACH_N(segment, head->segments, head->segment_count) {
		if (is_left_out(&gaps, segment->offset))
			segment->file_bytes = 0;
		segment->offset = move_up(&gaps, segment->offset);
	}
	head->core_bytes = move_up(&gaps, head->core_bytes);
	head->ehdr.e_shoff = move_up(&gaps, head->ehdr.e_shoff);
	change_raw_headers(head, raw, &gaps);
}
