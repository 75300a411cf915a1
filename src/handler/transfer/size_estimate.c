/* How many bytes of a process's core are not holes. */
#include "handler/transfer/size_estimate.h"

#include "handler/transfer/chunks.h"

static uint64_t count_segment(const struct segment *segment, const struct process *process)
{
	const struct mapping *mapping = segment_mapping(segment, process);
	if (!mapping)
		return segment->file_bytes;

	struct page_walk walk;
	struct page_run run;
	uint64_t bytes = 0;
	int r;
	page_walk_start(&walk, process, mapping, segment_dumped(segment));
	while ((r = page_walk_next(&walk, &run)) > 0)
		bytes += range_bytes(run.memory);
	if (r < 0)
		return UNKNOWN;
	return bytes;
}

/* The headers, the notes and the last partial block. */
static uint64_t overhead_bytes(const struct core_facts *core)
{
	return align_up(core->summary.notes.end, BLOCK_BYTES) + BLOCK_BYTES;
}

uint64_t touched_bytes_estimate(const struct core_facts *core, const struct process *process)
{
	uint64_t anonymous = 0, other = overhead_bytes(core);
	FOREACH_SEGMENT(segment, core)
	{
		const struct mapping *mapping = segment_mapping(segment, process);
		if (mapping && mapping->backing == BACKING_ANONYMOUS)
			anonymous += segment->file_bytes;
		else
			other = add_or_max(other, count_segment(segment, process));
	}
	uint64_t in_use = process_status_bytes(process, "RssAnon:") + process_status_bytes(process, "VmSwap:");
	return add_or_max(other, MIN(anonymous, in_use));
}

uint64_t touched_bytes_count(const struct core_facts *core, const struct process *process)
{
	uint64_t bytes = overhead_bytes(core);
	FOREACH_SEGMENT(segment, core)
	bytes = add_or_max(bytes, count_segment(segment, process));
	return bytes;
}
