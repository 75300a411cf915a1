/*
 * The kernel has read the process's coredump_filter before the handler starts. So memory is left out here: its
 * segments get a size of 0, as the kernel would have given them, and the intake passes over their bytes.
 */
#include "handler/exclude.h"

#include "base/text.h"
#include "handler/transfer/chunks.h"

/* As offsets in the kernel's core. */
static struct ranges find_shared_data(const struct core_facts *core, const struct process *process)
{
	struct ranges found = { 0 };
	FOREACH_SEGMENT(segment, core)
	{
		const struct mapping *mapping = segment_mapping(segment, process);
		if (segment->file_bytes > 0 && mapping && mapping_is_shared(mapping, process->dir_fd))
			ranges_add(&found, (struct range){ .start = segment->offset,
			                                   .end = segment->offset + segment->file_bytes });
	}
	ranges_normalize(&found);
	return found;
}

static int take_headers(void *headers, const void *data, size_t length, uint64_t offset)
{
	memcpy((char *)headers + offset, data, length);
	return 0;
}

/* Unless the reader gives all the new headers, nothing changes. */
static bool leave_out_shared(struct facts *facts, struct intake *intake)
{
	AUTO(ranges_free) struct ranges shared = find_shared_data(&facts->core, facts->memory);
	if (shared.count == 0 || shared.items[0].start < intake->start_bytes)
		return false;

	struct range notes = facts->core.summary.notes;
	AUTO_FREE char *headers = must(calloc(1, notes.start + 1));
	AUTO(core_facts_free) struct core_facts smaller = CORE_FACTS_NONE;
	struct request request = {
		.job = ASK_LEAVE_OUT,
		.bytes = { .bytes = shared.items, .length = shared.count * sizeof(struct range) },
		.sink = { .write = take_headers, .context = headers },
		.max_output_bytes = notes.start,
		.is_in_order = true,
	};
	if (core_facts_ask(facts->reader, request, &smaller) < 0)
		return false;
	if (smaller.summary.head_status != HEAD_VALID || memcmp(&smaller.summary.notes, &notes, sizeof(notes)) != 0) {
		reader_reject(facts->reader);
		return false;
	}

	memcpy(intake->start, headers, notes.start);
	SWAP(facts->core, smaller);
	intake_leave_out(intake, &shared);
	facts->description->core_bytes = facts->core.summary.core_bytes;
	return true;
}

/* Only what the default filter would have kept counts as left out. */
static const char *kind_left_out(const struct mapping *mapping, unsigned filter)
{
	bool is_shared_memory = mapping->shared && mapping_is_shared_memory(mapping);
	if (mapping->backing == BACKING_ANONYMOUS && !(filter & DUMP_PRIVATE))
		return "private";
	if (is_shared_memory && !(filter & DUMP_SHARED))
		return "shared";
	if (mapping->backing == BACKING_HUGE_ANONYMOUS && !(filter & DUMP_HUGE_PRIVATE))
		return "huge";
	return NULL;
}

static void note_kind(struct record *record, const char *kind)
{
	FOREACH_N(noted, record->excluded.items, record->excluded.count)
		if (streq(*noted, kind))
			return;
	*APPEND(record->excluded.items, record->excluded.count) = text_copy(kind);
	record->excluded.is_present = true;
}

void exclude_memory(struct facts *facts, struct intake *intake)
{
	const struct maps *maps = &facts->memory->maps;
	FOREACH_N(mapping, maps->items, maps->count)
		if (kind_left_out(mapping, maps->coredump_filter))
			note_kind(facts->description, kind_left_out(mapping, maps->coredump_filter));

	if (facts->settings.exclude == EXCLUDE_SHARED && leave_out_shared(facts, intake))
		note_kind(facts->description, "shared");
}
