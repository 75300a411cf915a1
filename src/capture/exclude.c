/*
 * The kernel has read the process's coredump_filter before the handler starts. So memory is left out here: its
 * segments get a size of 0, as the kernel would have given them, and the intake passes over their bytes.
 */
#include "capture/exclude.h"

#include "base/text.h"
#include "transfer/chunks.h"

/* As offsets in the kernel's core. */
static struct ranges find_shared_data(const struct core_head *head, const struct process *process)
{
	struct ranges found = { 0 };
	FOREACH_N(segment, head->segments, head->segment_count) {
		const struct mapping *mapping = segment_mapping(segment, process);
		if (segment->file_bytes > 0 && mapping && mapping_is_shared(mapping, process->dir_fd))
			ranges_add(&found, (struct range){ .start = segment->offset,
			                                   .end = segment->offset + segment->file_bytes });
	}
	ranges_normalize(&found);
	return found;
}

static bool leave_out_shared(struct facts *facts, struct intake *intake)
{
	AUTO(ranges_free) struct ranges shared = find_shared_data(&facts->head, facts->memory);
	if (shared.count == 0 || shared.items[0].start < intake->start_bytes)
		return false;

	core_head_leave_out(&facts->head, intake->start, &shared);
	intake_leave_out(intake, &shared);
	facts->description->core_bytes = facts->head.core_bytes;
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
