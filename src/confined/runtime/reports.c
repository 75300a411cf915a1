/* Finds a runtime's report in a log or in memory. */
#include "runtime/reports.h"

#include <regex.h>
#include <uchar.h>

#define MAX_BYTES_BEFORE_MARK 256
#define MAX_REPORT_BYTES (4 * KIB)
/* What a program allocates early lies at the start of its mappings, so only these are searched. */
#define SEARCHED_BYTES_OF_MAPPING (8 * MIB)
#define SEARCHED_BYTES (128 * MIB)
/* A shorter text could lie in a heap by chance. */
#define MIN_BYTES_IN_HEAP 12

struct search {
	const struct scene *scene;
	const struct report_form *form;
	regex_t pattern;
	struct report found;
};

void report_free(struct report *report)
{
	free(report->message);
	free(report->rest);
	*report = (struct report){ 0 };
}

/* Calls the function for each piece of the heap until it gives true, and says whether it did. */
static bool search_heap(const struct scene *scene, bool (*look)(void *context, const char *bytes, size_t length),
                        void *context)
{
	AUTO_FREE char *bytes = must(malloc(SEARCHED_BYTES_OF_MAPPING));
	uint64_t left_bytes = SEARCHED_BYTES;
	FOREACH_N(range, scene->heap.items, scene->heap.count) {
		size_t length = MIN(MIN(range_bytes(*range), SEARCHED_BYTES_OF_MAPPING), left_bytes);
		left_bytes -= length;
		if (length > 0 && source_read(scene->memory, bytes, length, range->start) >= 0 &&
		    look(context, bytes, length))
			return true;
	}
	return false;
}

/* JavaScript and .NET keep their strings in UTF-16. */
static bool holds_text(void *context, const char *bytes, size_t length)
{
	const char *text = context;
	char16_t wide[MESSAGE_MAX_BYTES];
	size_t count = 0;
	for (; count < COUNT(wide) && text[count] > 0; count++)
		wide[count] = (unsigned char)text[count];
	return memmem(bytes, length, text, strlen(text)) ||
	       (count >= MIN_BYTES_IN_HEAP && memmem(bytes, length, wide, count * sizeof(*wide)));
}

bool heap_has_text(const struct scene *scene, const char *text)
{
	return strlen(text) >= MIN_BYTES_IN_HEAP && search_heap(scene, holds_text, (char *)text);
}

static bool names_id(const struct report_form *form, const char *line, uint64_t id)
{
	if (!form->before_id)
		return false;
	AUTO_FREE char *mark = text_format("%s%" PRIu64 "%s", form->before_id, id, form->after_id);
	return memmem(line, strcspn(line, "\n"), mark, strlen(mark));
}

static bool names_process(const struct search *search, const char *line)
{
	return names_id(search->form, line, search->scene->pid) || names_id(search->form, line, search->scene->tid);
}

/* The message is NULL unless the text starts with a line of the form. */
static struct report parse(const struct search *search, const char *text)
{
	AUTO_FREE char *line = text_copy_line(text);
	regmatch_t groups[3];
	if (!strstr(line, search->form->mark) || regexec(&search->pattern, line, COUNT(groups), groups, 0) != 0)
		return (struct report){ 0 };
	regmatch_t group = groups[search->pattern.re_nsub];
	const char *rest = strchrnul(text, '\n');
	AUTO_FREE char *message = must(strndup(line + group.rm_so, group.rm_eo - group.rm_so));
	if (!*message)
		free(TAKE(message, text_copy_line(text_after(rest, "\n"))));
	if (is_empty(message))
		return (struct report){ 0 };
	return (struct report){ .message = TAKE(message, NULL), .rest = must(strndup(rest, MAX_REPORT_BYTES)) };
}

static bool names_own_place(const struct scene *scene, const char *line)
{
	AUTO_FREE char *file = must(strndup(line, strcspn(line, ":")));
	uint32_t place[2] = { 0 };
	sscanf(line + strlen(file), ":%" SCNu32 ":%" SCNu32, &place[0], &place[1]);
	scene_widen_evidence(scene);
	return (scene_has_number(scene, (uint64_t)place[1] << 32 | place[0]) ||
	        scene_points_to(scene, place, sizeof(*place), WORD_BYTES)) &&
	       scene_has_printed(scene, file);
}

static bool is_proved(const struct search *search, const char *line, char *message)
{
	if (names_process(search, line) || scene_has_printed(search->scene, message))
		return true;
	if (search->form->starts_with_place)
		return names_own_place(search->scene, line);
	return heap_has_text(search->scene, message);
}

static void search_output(struct search *search)
{
	enum {
		MAX_TRIES = 4
	};

	unsigned tries = 0;
	for (const char *line = NULL; tries < MAX_TRIES && (line = scene_previous_line(search->scene, line));) {
		AUTO(report_free) struct report report = parse(search, line);
		if (report.message && is_proved(search, line, report.message)) {
			SWAP(search->found, report);
			return;
		}
		tries += report.message != NULL && !search->form->before_id;
	}
}

static bool is_text(char byte)
{
	return (unsigned char)byte >= ' ' || byte == '\t' || byte == '\n';
}

/* Takes the last report in these bytes. Its first line must be whole. */
static void search_bytes(struct search *search, const char *bytes, size_t length, bool needs_id)
{
	const char *mark = search->form->mark, *limit = bytes + length;
	for (const char *at = bytes; (at = memmem(at, limit - at, mark, strlen(mark))); at++) {
		const char *start = at, *end = at;
		while (start > bytes && at - start < MAX_BYTES_BEFORE_MARK && is_text(start[-1]) && start[-1] != '\n')
			start--;
		/* A report that has nothing before its mark may lie right behind a length that looks like a letter. */
		if (*search->form->pattern == '^')
			start = at;
		while (end < limit && (size_t)(end - at) < MAX_REPORT_BYTES && is_text(*end))
			end++;

		AUTO_FREE char *text = must(strndup(start, end - start));
		bool is_whole = strchr(text, '\n') || (end < limit && !*end);
		if (!is_whole || (needs_id && !names_process(search, text)))
			continue;
		AUTO(report_free) struct report report = parse(search, text);
		if (report.message)
			SWAP(search->found, report);
	}
}

/* A heap may hold anything that the process has read, so a report there counts only if it names the process. */
static bool search_piece_of_heap(void *context, const char *bytes, size_t length)
{
	struct search *search = context;
	search_bytes(search, bytes, length, true);
	return search->found.message;
}

static void search_variable(struct search *search)
{
	const struct scene *scene = search->scene;
	if (!search->form->variable || !scene->is_64_bit)
		return;
	uint64_t variable = scene->symbols.find(scene->symbols.context, search->form->library, search->form->variable);
	AUTO_FREE char *text = source_text(scene->memory, source_word(scene->memory, variable), MESSAGE_MAX_BYTES);
	search->found = parse(search, text ?: "");
}

struct report report_find(const struct scene *scene, const struct report_form *form)
{
	struct search search = { .scene = scene, .form = form };
	if (regcomp(&search.pattern, form->pattern, REG_EXTENDED) != 0)
		abort();

	search_variable(&search);
	if (!search.found.message)
		search_output(&search);
	/* A constant text is at most what a report is made from. */
	const struct evidence *evidence = scene_evidence(scene);
	FOREACH_N(block, evidence->blocks, evidence->count)
		if (!search.found.message && !scene->symbols.is_constant(scene->symbols.context, block->address))
			search_bytes(&search, block->bytes, block->length, false);
	if (!search.found.message && form->before_id)
		search_heap(scene, search_piece_of_heap, &search);
	regfree(&search.pattern);
	return search.found;
}
