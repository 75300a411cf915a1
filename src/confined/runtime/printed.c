/*
 * Proves that a line of a log is the crashed process's own.
 *
 * A text from a shared log counts only if its line has the crashed thread's ID, or if it lies on that thread's stack
 * or where that points. Of a program without a known runtime, one of the last lines counts if it has a word such as
 * "fatal" or "panic".
 */
#include "runtime/printed.h"

#include <ctype.h>

#include "elfcore/clues.h"

#define STACK_REACH_BYTES (16 * KIB)
#define MAX_BLOCKS 4096
/* Of a block, so many words are taken for pointers. An exception has its text among them. */
#define FOLLOWED_WORDS 8
/* A shorter text could lie among other bytes by chance. It has to be a whole string, or else be pointed to. */
#define MIN_LOOSE_BYTES 12
#define MIN_WORD_BYTES 3

void evidence_free(struct evidence *evidence)
{
	FOREACH_N(block, evidence->blocks, evidence->count)
		free(block->bytes);
	free(evidence->blocks);
}

/* The stacks core has scraps of memory, so it reads in small steps as far as it can. */
static size_t read_start(struct source memory, char *bytes, size_t length, uint64_t address)
{
	size_t done = 0;
	while (done < length) {
		size_t step = MIN(SOURCE_TEXT_STEP - (address + done) % SOURCE_TEXT_STEP, length - done);
		if (source_read(memory, bytes + done, step, address + done) < 0)
			break;
		done += step;
	}
	return done;
}

static void add_block(const struct scene *scene, uint64_t address, size_t max_bytes)
{
	struct evidence *evidence = scene->evidence;
	if (address < BLOCK_BYTES || address > INT64_MAX || evidence->count == MAX_BLOCKS)
		return;
	FOREACH_N(block, evidence->blocks, evidence->count)
		if (block->address == address)
			return;

	AUTO_FREE char *bytes = must(calloc(max_bytes + 1, 1));
	size_t length = read_start(scene->memory, bytes, max_bytes, address);
	if (length > 0)
		*APPEND(evidence->blocks, evidence->count) =
			(struct evidence_block){ .address = address, .bytes = TAKE(bytes, NULL), .length = length };
}

static void follow_pointers(const struct scene *scene, struct evidence_block block, size_t max_words)
{
	size_t word_bytes = scene->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t);
	for (size_t i = 0; i < MIN(max_words, block.length / word_bytes); i++)
		add_block(scene, word_decode(block.bytes + i * word_bytes, word_bytes), MESSAGE_MAX_BYTES);
}

const struct evidence *scene_evidence(const struct scene *scene)
{
	struct evidence *evidence = scene->evidence;
	if (evidence->count > 0)
		return evidence;

	/* The calls that printed have returned. What they left lies below the stack pointer, if the core has that. */
	uint64_t start = scene->stack_pointer / SOURCE_TEXT_STEP * SOURCE_TEXT_STEP;
	char step[SOURCE_TEXT_STEP];
	while (scene->stack_pointer - start < RETURNED_FRAMES_BYTES &&
	       source_read(scene->memory, step, sizeof(step), start - sizeof(step)) >= 0)
		start -= sizeof(step);
	add_block(scene, start, scene->stack_pointer - start + STACK_REACH_BYTES);
	evidence->followed = evidence->count;

	FOREACH_N(value, scene->registers, scene->register_count)
		add_block(scene, *value, MESSAGE_MAX_BYTES);
	if (evidence->followed > 0)
		follow_pointers(scene, evidence->blocks[0], SIZE_MAX);

	size_t count = evidence->count;
	if (scene->was_caught)
		add_block(scene, scene->last_stack_pointer / WORD_BYTES * WORD_BYTES, STACK_REACH_BYTES);
	if (evidence->count > count)
		follow_pointers(scene, evidence->blocks[count], SIZE_MAX);
	return evidence;
}

void scene_widen_evidence(const struct scene *scene)
{
	struct evidence *evidence = scene->evidence;
	for (size_t end = scene_evidence(scene)->count; evidence->followed < end;)
		follow_pointers(scene, evidence->blocks[evidence->followed++], FOLLOWED_WORDS);
}

bool scene_points_to(const struct scene *scene, const void *bytes, size_t length, size_t offset)
{
	const struct evidence *evidence = scene_evidence(scene);
	FOREACH_N(block, evidence->blocks, evidence->count)
		if (offset + length <= block->length && memcmp(block->bytes + offset, bytes, length) == 0)
			return true;
	return false;
}

/* The length of the longest string that the thread points to, and with which the text starts. */
static size_t longest_string_at(const struct evidence *evidence, const char *text)
{
	size_t longest = 0;
	FOREACH_N(block, evidence->blocks, evidence->count) {
		size_t length = strcspn(block->bytes, "\n");
		if (length > longest && strncmp(block->bytes, text, length) == 0 &&
		    !isalnum((unsigned char)text[length]))
			longest = length;
	}
	return longest;
}

static bool is_made_of_strings(const struct evidence *evidence, const char *text)
{
	size_t proved_bytes = 0;
	while (*text) {
		size_t length = longest_string_at(evidence, text);
		if (length == 0 && isalpha((unsigned char)*text))
			return false;
		proved_bytes += length;
		text += MAX(length, 1U);
	}
	return proved_bytes > 0;
}

/* Any number passes for a conversion, and a string that the thread points to for %s. */
static bool fits_format(const struct evidence *evidence, const char *format, const char *text)
{
	size_t proved_bytes = 0;
	while (*format && *format != '\n') {
		if (*format != '%' || *++format == '%') {
			if (*format++ != *text++)
				return false;
			proved_bytes++;
			continue;
		}
		format += strspn(format, "0123456789.*#+- hjltz");
		if (*format == 's')
			text += longest_string_at(evidence, text);
		else
			text += strspn(text, "0123456789abcdefx.-");
		if (*format)
			format++;
	}
	return !*text && proved_bytes >= MIN_LOOSE_BYTES;
}

static bool is_made_by_format(const struct evidence *evidence, const char *text)
{
	FOREACH_N(block, evidence->blocks, evidence->count)
		if (fits_format(evidence, block->bytes, text))
			return true;
	return false;
}

static bool is_on_stack(const struct evidence *evidence, const char *text, size_t length)
{
	if (evidence->count == 0)
		return false;
	const char *stack = evidence->blocks->bytes, *end = stack + evidence->blocks->length;
	for (const char *found = stack; (found = memmem(found, end - found, text, length)); found++) {
		bool stands_alone = found[length] == '\0' && (found == stack || !isalnum((unsigned char)found[-1]));
		if (length >= MIN_LOOSE_BYTES || (length >= MIN_WORD_BYTES && stands_alone))
			return true;
	}
	return false;
}

bool scene_has_printed(const struct scene *scene, const char *text)
{
	size_t length = MIN(strlen(text), MESSAGE_MAX_BYTES - SOURCE_TEXT_STEP);
	if (length == 0)
		return false;
	if (scene->output_is_own || scene_points_to(scene, text, length, 0))
		return true;

	const struct evidence *evidence = scene_evidence(scene);
	return is_on_stack(evidence, text, length) || is_made_of_strings(evidence, text) ||
	       is_made_by_format(evidence, text);
}

bool scene_has_number(const struct scene *scene, uint64_t number)
{
	FOREACH_N(value, scene->registers, scene->register_count)
		if (*value == number)
			return true;
	const struct evidence *evidence = scene_evidence(scene);
	return evidence->count > 0 &&
	       memmem(evidence->blocks->bytes, evidence->blocks->length, &number, sizeof(number));
}

const char *scene_previous_line(const struct scene *scene, const char *line)
{
	const char *output = scene->output, *end = line ?: output + strlen(output);
	if (end == output)
		return NULL;
	const char *line_break = memrchr(output, '\n', end - 1 - output);
	if (!line_break)
		return output;
	return line_break + 1;
}

char *scene_printed_line(const struct scene *scene, const char *prefix)
{
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		AUTO_FREE char *text = text_copy_line(text_after(line, prefix));
		if (text && scene_has_printed(scene, text))
			return TAKE(text, NULL);
	}
	return NULL;
}
