/* Sets a core's headers against its process. */
#include "handler/direct_checks.h"

#include "process/keys.h"
#include "process/memory.h"

const struct mapping *segment_mapping(const struct segment *segment, const struct process *process)
{
	return maps_find_exactly(&process->maps, segment->memory);
}

static const char *mapping_obstacle(const struct mapping *mapping, const struct process *process)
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
	if (key_scan_guards(process->keys, mapping->memory.start) ||
	    (mapping->executable && !mapping->readable && mapping->backing != BACKING_KERNEL))
		return "it has memory that a protection key guards";
	return NULL;
}

/* A runtime's reservations lack read permission too, but they hold no data. */
static bool has_protected_pages(const struct core_facts *core, const struct process *process)
{
	FOREACH_SEGMENT(segment, core) {
		const struct mapping *mapping = segment_mapping(segment, process);
		if (!mapping || mapping->readable)
			continue;

		struct page_walk walk;
		struct page_run run;
		int r;
		page_walk_start(&walk, process, mapping, segment_dumped(segment));
		while ((r = page_walk_next(&walk, &run)) > 0)
			if (run.kind == PAGES_PROTECTED && !memory_find_copy(process, run.memory))
				return true;
		if (r < 0)
			return true;
	}
	return false;
}

const char *direct_find_obstacle(const struct core_facts *core, const struct process *process)
{
	if (core->summary.has_other_data)
		return "its core has data that only the kernel can give";

	bool has_unreadable_mapping = false;
	FOREACH_SEGMENT(segment, core) {
		if (segment->file_bytes == 0)
			continue;
		const struct mapping *mapping = segment_mapping(segment, process);
		const char *obstacle = mapping_obstacle(mapping, process);
		if (obstacle)
			return obstacle;
		if (!mapping->readable && !mapping->is_vsyscall)
			has_unreadable_mapping = true;
	}

	if (has_unreadable_mapping && !kernel_serves_protected_pages() && has_protected_pages(core, process))
		return "it has data in memory without read permission, which this kernel does not serve";
	return NULL;
}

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
	FOREACH_SEGMENT(segment, core) {
		const struct mapping *mapping = segment_mapping(segment, process);
		if (mapping && mapping->backing == BACKING_ANONYMOUS)
			anonymous += segment->file_bytes;
		else
			other = add_or_max(other, count_segment(segment, process));
	}
	uint64_t in_use = process_private_bytes(process);
	return add_or_max(other, MIN(anonymous, in_use));
}

uint64_t touched_bytes_count(const struct core_facts *core, const struct process *process)
{
	uint64_t bytes = overhead_bytes(core);
	FOREACH_SEGMENT(segment, core)
		bytes = add_or_max(bytes, count_segment(segment, process));
	return bytes;
}
