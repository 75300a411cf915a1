/* Takes the process's data out of a stacks core. */
#include "elfcore/redact.h"

#include "elfcore/linkmap.h"

#define MARKER "REDACTED"
/* After an overflow, the pointers to the last frame lie a little below the stack. */
#define BELOW_STACK_BYTES (256 * KIB)
/* Nothing is mapped so low. A fault there shows a null pointer, and the offset of a member. */
#define NULL_PAGE_BYTES BLOCK_BYTES

static bool ranges_have(const struct ranges *ranges, uint64_t value)
{
	size_t index = range_search(ranges->items, ranges->count, sizeof(struct range), value);
	return index < ranges->count && range_has(ranges->items[index], value);
}

static void redact_word(const struct redaction *redaction, uint8_t *word, uint64_t address)
{
	size_t word_bytes = redaction->notes.word_bytes;
	uint64_t value = word_decode(word, word_bytes);
	if (value != 0 && !ranges_have(&redaction->targets, core_notes_plain_address(&redaction->notes, value)))
		memcpy(word, &MARKER[address % strlen(MARKER)], word_bytes);
}

static int read_redacted(void *context, void *buffer, size_t length, uint64_t address)
{
	const struct redaction *redaction = context;
	size_t word_bytes = redaction->notes.word_bytes;
	AUTO_FREE uint8_t *plain = must(malloc(length + 1));
	int r = source_read(redaction->memory, plain, length, address);
	if (r < 0)
		return r;

	/* Part of a word, at either end, cannot be judged. */
	uint8_t *out = buffer;
	for (size_t at = 0; at < length; at++)
		out[at] = MARKER[(address + at) % strlen(MARKER)];
	for (size_t at = align_up(address, word_bytes) - address; at + word_bytes <= length; at += word_bytes)
		redact_word(redaction, memcpy(out + at, plain + at, word_bytes), address + at);

	const struct ranges *whole = &redaction->whole;
	struct range wanted = { .start = address, .end = address + length };
	size_t i = range_search(whole->items, whole->count, sizeof(struct range), address);
	for (; i < whole->count && whole->items[i].start < wanted.end; i++) {
		struct range part = range_overlap(whole->items[i], wanted);
		memcpy(out + (part.start - address), plain + (part.start - address), range_bytes(part));
	}
	return 0;
}

static void find_targets(struct ranges *targets, const struct stacks *stacks)
{
	FOREACH_N(file, stacks->notes->files, stacks->notes->file_count)
		ranges_add(targets, file->memory);
	FOREACH_N(code, stacks->head->code.items, stacks->head->code.count)
		ranges_add(targets, *code);
	FOREACH_N(kept, stacks->ranges.items, stacks->ranges.count)
		ranges_add(targets, (struct range){ .start = kept->start, .end = add_or_max(kept->end, 1) });

	FOREACH_N(thread, stacks->notes->threads, stacks->notes->thread_count) {
		struct thread_stacks found = stacks_of_thread(stacks, thread);
		ranges_add(targets, (struct range){ .start = thread->stack_pointer, .end = found.current.start });
		if (range_bytes(found.interrupted) > 0)
			ranges_add(targets,
			           (struct range){ .start = sub_or_zero(found.interrupted.start, BELOW_STACK_BYTES),
			                           .end = found.interrupted.start });
	}
	ranges_normalize(targets);
}

/* A name is read in steps that reach past its end, so only the longer reads, of structures, are noted. */
static int read_link_map(void *context, void *buffer, size_t length, uint64_t address)
{
	struct redaction *redaction = context;
	int r = source_read(redaction->memory, buffer, length, address);
	if (r >= 0 && length > SOURCE_TEXT_STEP)
		ranges_add(&redaction->whole, (struct range){ .start = address, .end = address + length });
	return r;
}

static void keep_elf_start(struct redaction *redaction, const struct core_head *head, uint64_t address)
{
	char magic[SELFMAG];
	const struct segment *segment = core_head_find_segment(head, address);
	if (segment && !(segment->flags & PF_W) && source_read(redaction->memory, magic, SELFMAG, address) >= 0 &&
	    memcmp(magic, ELFMAG, SELFMAG) == 0)
		ranges_add(&redaction->whole, (struct range){ .start = address, .end = segment->memory.end });
}

static void find_whole(struct redaction *redaction, const struct stacks *stacks)
{
	keep_elf_start(redaction, stacks->head, core_notes_auxv(stacks->notes, AT_SYSINFO_EHDR));
	FOREACH_N(file, stacks->notes->files, stacks->notes->file_count)
		keep_elf_start(redaction, stacks->head, file->memory.start);

	AUTO(link_map_free) struct link_map map;
	link_map_read(&map, stacks->notes, (struct source){ .read = read_link_map, .context = redaction });
	FOREACH_N(entry, map.entries, map.count)
		ranges_add(&redaction->whole, (struct range){ .start = entry->name_address,
		                                              .end = entry->name_address + strlen(entry->name) + 1 });
	ranges_normalize(&redaction->whole);
}

/* The vector registers, in which pieces of strings linger, are among those that go. */
static bool note_stays(unsigned type)
{
	return type == NT_PRSTATUS || type == NT_PRPSINFO || type == NT_SIGINFO || type == NT_AUXV || type == NT_FILE ||
	       type == NT_386_TLS || type == NT_ARM_TLS || type == NT_ARM_PAC_MASK;
}

/* A signal's number and code are followed by an address, or by whatever its sender has put there. */
static void redact_signal(const struct redaction *redaction, uint8_t *data, size_t length)
{
	size_t word_bytes = redaction->notes.word_bytes, first = 8 + word_bytes;
	for (size_t at = first; at + word_bytes <= length; at += word_bytes)
		if (at > first || word_decode(data + at, word_bytes) >= NULL_PAGE_BYTES)
			redact_word(redaction, data + at, at);
}

static void redact_registers(const struct redaction *redaction, uint8_t *raw, const struct architecture *architecture)
{
	size_t word_bytes = redaction->notes.word_bytes;
	FOREACH_N(thread, redaction->notes.threads, redaction->notes.thread_count) {
		for (size_t i = 0; i < range_bytes(thread->registers) / word_bytes; i++) {
			uint8_t *word = raw + thread->registers.start + i * word_bytes;
			if ((int)i != architecture->program_counter || word_decode(word, word_bytes) >= NULL_PAGE_BYTES)
				redact_word(redaction, word, i * word_bytes);
		}
	}
}

static void redact_notes(struct redaction *redaction, const struct core_notes *notes, const struct core_head *head)
{
	redaction->notes = (struct core_notes){ .word_bytes = notes->word_bytes };
	uint8_t *kept = must(calloc(1, notes->raw_bytes + 4));
	size_t length = 0;
	Elf64_Nhdr header;
	for (uint64_t at = 0, bytes; at + sizeof(header) <= notes->raw_bytes; at += align_up(bytes, 4)) {
		memcpy(&header, notes->raw + at, sizeof(header));
		bytes = sizeof(header) + align_up(header.n_namesz, 4) + header.n_descsz;
		if (at + bytes > notes->raw_bytes || !note_stays(header.n_type))
			continue;

		uint8_t *end = mempcpy(kept + length, notes->raw + at, bytes);
		size_t argument_bytes = MIN(header.n_descsz, (size_t)NOTED_ARGUMENT_BYTES);
		if (header.n_type == NT_PRPSINFO)
			memset(end - argument_bytes, 0, argument_bytes);
		if (header.n_type == NT_SIGINFO)
			redact_signal(redaction, end - header.n_descsz, header.n_descsz);
		length += align_up(bytes, 4);
	}
	core_notes_parse(&redaction->notes, head, kept, length);
	redaction->notes.owned = kept;
	redact_registers(redaction, kept, head->architecture);
}

void stacks_redact(struct stacks *stacks, struct redaction *redaction)
{
	*redaction = (struct redaction){ .memory = stacks->memory };
	find_targets(&redaction->targets, stacks);
	find_whole(redaction, stacks);
	redact_notes(redaction, stacks->notes, stacks->head);
	stacks->notes = &redaction->notes;
	stacks->memory = (struct source){ .read = read_redacted, .context = redaction };
}
