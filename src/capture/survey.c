/* Sets a core's headers against its process. */
#include "capture/survey.h"

static const struct mapping *mapping_of(const struct process *process, const struct segment *segment)
{
	const struct mapping *mapping = maps_find(&process->maps, segment->memory.start);
	bool same =
		mapping && mapping->memory.start == segment->memory.start && mapping->memory.end == segment->memory.end;
	return same ? mapping : NULL;
}

static const char *segment_obstacle(const struct mapping *mapping)
{
	if (!mapping)
		return "its mappings differ from the core's headers";
	if (mapping->backing == BACKING_HUGE_FILE)
		return "it has shared huge pages";
	if (mapping->backing == BACKING_REMOTE)
		return "it maps a file of a FUSE or network filesystem";
	if (mapping->backing == BACKING_DEVICE)
		return "it maps a device";
	/* The kernel blanks what the crashed thread was denied, and /proc would read it. */
	if (mapping->has_key || (mapping->executable && !mapping->readable && mapping->backing != BACKING_KERNEL))
		return "it has memory that a protection key guards";
	return NULL;
}

static bool has_protected_pages(const struct process *process, const struct segment *segment)
{
	struct page_walk walk;
	if (!survey_walk(&walk, process, segment) || walk.mapping->readable)
		return false;

	int r;
	for (struct page_run run; (r = page_walk_next(&walk, &run)) > 0;)
		if (run.kind == PAGES_PROTECTED)
			return true;
	return r < 0;
}

const char *survey_obstacle(const struct core_head *head, const struct process *process)
{
	if (head->has_other_data)
		return "its core has data that only the kernel can give";

	FOREACH_N(segment, head->segments, head->segment_count) {
		const char *obstacle = segment->file_bytes ? segment_obstacle(mapping_of(process, segment)) : NULL;
		if (obstacle)
			return obstacle;
	}
	if (!kernel_serves_protected_pages())
		FOREACH_N(segment, head->segments, head->segment_count)
			if (has_protected_pages(process, segment))
				return "it has data in memory without read permission, which this kernel does not "
				       "serve";
	return NULL;
}

bool survey_walk(struct page_walk *walk, const struct process *process, const struct segment *segment)
{
	walk->process = process;
	walk->mapping = mapping_of(process, segment);
	walk->left = segment_dumped(segment);
	walk->next = walk->count = 0;
	return walk->mapping;
}

static uint64_t count_segment(const struct process *process, const struct segment *segment)
{
	struct page_walk walk;
	if (!survey_walk(&walk, process, segment))
		return segment->file_bytes;

	uint64_t bytes = 0;
	int r;
	for (struct page_run run; (r = page_walk_next(&walk, &run)) > 0;)
		bytes += range_bytes(run.memory);
	return r < 0 ? UNKNOWN : bytes;
}

/* The headers, the notes and the last partial block. */
static uint64_t overhead_bytes(const struct core_head *head)
{
	return align_up(head->notes.end, BLOCK_BYTES) + BLOCK_BYTES;
}

uint64_t survey_estimate(const struct core_head *head, const struct process *process)
{
	uint64_t anonymous = 0, other = overhead_bytes(head);
	FOREACH_N(segment, head->segments, head->segment_count) {
		const struct mapping *mapping = mapping_of(process, segment);
		if (mapping && mapping->backing == BACKING_ANONYMOUS)
			anonymous += segment->file_bytes;
		else if (segment->file_bytes > 0)
			other = add_or_max(other, count_segment(process, segment));
	}
	return add_or_max(other, MIN(anonymous, process_status_bytes(process, "RssAnon:") +
	                                                process_status_bytes(process, "VmSwap:")));
}

uint64_t survey_count(const struct core_head *head, const struct process *process)
{
	uint64_t bytes = overhead_bytes(head);
	FOREACH_N(segment, head->segments, head->segment_count)
		bytes = add_or_max(bytes, segment->file_bytes ? count_segment(process, segment) : 0);
	return bytes;
}
