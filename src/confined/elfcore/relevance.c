/* Which files matter most for a trace. Nothing is unwound: any word on a stack may be a return address. */
#include "elfcore/relevance.h"

struct ranking {
	const struct core_notes *notes;
	const struct ranges *files;
	bool *is_ranked;
	size_t *order;
	size_t count;
};

static void rank_file(struct ranking *ranking, size_t index)
{
	if (ranking->is_ranked[index])
		return;
	ranking->is_ranked[index] = true;
	ranking->order[ranking->count++] = index;
}

static void rank_address(struct ranking *ranking, uint64_t address)
{
	const struct ranges *files = ranking->files;
	size_t index = range_search(files->items, files->count, sizeof(struct range), address);
	if (index < files->count && range_has(files->items[index], address))
		rank_file(ranking, index);
}

static void rank_words(struct ranking *ranking, const uint8_t *raw, size_t length)
{
	size_t word_bytes = ranking->notes->word_bytes;
	for (size_t at = 0; word_bytes > 0 && at + word_bytes <= length; at += word_bytes)
		rank_address(ranking, core_notes_plain_address(ranking->notes, word_decode(raw + at, word_bytes)));
}

static void rank_stack(struct ranking *ranking, const struct stacks *stacks, struct range stack)
{
	uint8_t raw[BLOCK_BYTES];
	for (uint64_t done = 0; done < range_bytes(stack); done += sizeof(raw)) {
		size_t length = MIN(sizeof(raw), range_bytes(stack) - done);
		/* The main thread's stack ends in the environment, which a stacks core lacks. */
		while (length > 0 && source_read(stacks->memory, raw, length, stack.start + done) < 0)
			length = sub_or_zero(length, sizeof(uint64_t));
		rank_words(ranking, raw, length);
	}
}

size_t *files_by_relevance(const struct stacks *stacks, const struct ranges *files)
{
	const struct core_notes *notes = stacks->notes;
	AUTO_FREE bool *is_ranked = must(calloc(files->count + 1, sizeof(bool)));
	struct ranking ranking = {
		.notes = notes,
		.files = files,
		.is_ranked = is_ranked,
		.order = must(calloc(files->count + 1, sizeof(size_t))),
	};

	rank_address(&ranking, core_notes_auxv(notes, AT_ENTRY));
	rank_address(&ranking, core_notes_auxv(notes, AT_BASE));
	FOREACH_N(thread, notes->threads, MIN(notes->thread_count, STACKS_MAX_THREADS)) {
		rank_words(&ranking, notes->raw + thread->registers.start, range_bytes(thread->registers));
		struct thread_stacks found = stacks_of_thread(stacks, thread);
		rank_stack(&ranking, stacks, found.current);
		rank_stack(&ranking, stacks, found.interrupted);
	}

	/* The libraries that were loaded first, such as libc, lie highest. */
	for (size_t index = files->count; index > 0; index--)
		rank_file(&ranking, index - 1);
	return ranking.order;
}
