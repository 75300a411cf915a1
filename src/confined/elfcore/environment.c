/*
 * From low to high the stack has argc, the pointers to the arguments, a 0, those to the environment, the auxiliary
 * vector, 16 random bytes, the platform's name, the arguments' strings, the environment's, and the executed path.
 *
 * The notes say where the random bytes and the path are. A process may have changed its pointers, as unsetenv() and a
 * new title do. So all the strings between the two go, but for those that are proved to be arguments.
 */
#include "elfcore/environment.h"

#define RANDOM_BYTES 16
/* Past these, the arguments go with the environment. */
#define MAX_POINTER_BYTES (256 * KIB)
#define MAX_ARGUMENTS 4096U
#define MAX_ARGUMENT_BYTES (128 * KIB)

struct words {
	uint8_t *raw;
	size_t count, word_bytes;
};

static uint64_t word_at(const struct words *words, size_t index)
{
	return word_decode(words->raw + index * words->word_bytes, words->word_bytes);
}

/* Whether this word is argc: so many pointers to the strings follow it, and then a 0. */
static bool is_argument_count(const struct words *words, size_t index, struct range strings)
{
	uint64_t count = word_at(words, index);
	if (count == 0 || count > MAX_ARGUMENTS || index + count + 1 >= words->count)
		return false;
	for (size_t i = 1; i <= count; i++)
		if (!range_has(strings, word_at(words, index + i)))
			return false;
	return word_at(words, index + count + 1) == 0;
}

static int compare_addresses(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The arguments' strings follow each other without a gap, though getopt() may have reordered their pointers. */
static struct range measure_arguments(const struct stacks *stacks, const struct words *words, size_t count_index)
{
	size_t count = word_at(words, count_index);
	AUTO_FREE uint64_t *starts = must(calloc(count + 1, sizeof(*starts)));
	for (size_t i = 0; i < count; i++)
		starts[i] = word_at(words, count_index + 1 + i);
	qsort(starts, count, sizeof(*starts), compare_addresses);

	/* Only the last one's length has to be read. */
	struct range found = { .start = starts[0], .end = starts[0] };
	size_t length = MIN(starts[count - 1] - found.start, MAX_ARGUMENT_BYTES);
	AUTO_FREE char *text = must(calloc(1, length + 1));
	if (source_read(stacks->memory, text, length, found.start) < 0)
		return found;
	for (size_t i = 0; i + 1 < count; i++) {
		size_t offset = found.end - found.start;
		if (found.end + strlen(text + offset) + 1 != starts[i + 1] || starts[i + 1] - found.start > length)
			return found;
		found.end = starts[i + 1];
	}

	AUTO_FREE char *last = source_text(stacks->memory, found.end, 4 * KIB);
	if (last)
		found.end += strlen(last) + 1;
	return found;
}

/* pointers is the part of the chosen stack below the random bytes. Empty if the arguments are not found. */
static struct range find_arguments(const struct stacks *stacks, struct range pointers, struct range strings)
{
	size_t word_bytes = stacks->head->word_bytes;
	pointers.start = align_up(MAX(pointers.start, sub_or_zero(pointers.end, MAX_POINTER_BYTES)), word_bytes);
	AUTO_FREE uint8_t *raw = must(malloc(range_bytes(pointers) + 1));
	struct words words = { .raw = raw, .count = range_bytes(pointers) / word_bytes, .word_bytes = word_bytes };
	if (source_read(stacks->memory, raw, range_bytes(pointers), pointers.start) < 0)
		return (struct range){ 0 };

	for (size_t index = words.count; index-- > 0;)
		if (is_argument_count(&words, index, strings))
			return measure_arguments(stacks, &words, index);
	return (struct range){ 0 };
}

void stacks_drop_environment(struct stacks *stacks, bool drops_arguments)
{
	uint64_t random = core_notes_auxv(stacks->notes, AT_RANDOM), path = core_notes_auxv(stacks->notes, AT_EXECFN);
	struct range strings = { .start = add_or_max(random, RANDOM_BYTES), .end = path };
	if (random == 0 || range_bytes(strings) == 0)
		return;

	FOREACH_N(range, stacks->ranges.items, stacks->ranges.count) {
		if (drops_arguments || !range_has(*range, random))
			continue;
		struct range pointers = { .start = range->start, .end = random };
		strings.start = MAX(strings.start, find_arguments(stacks, pointers, strings).end);
	}
	ranges_remove(&stacks->ranges, strings);
}
