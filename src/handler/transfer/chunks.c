/* Cuts the touched pages of a process into chunks, in the order of its core file. */
#include "handler/transfer/chunks.h"

const struct mapping *segment_mapping(const struct segment *segment, const struct process *process)
{
	return maps_find_exactly(&process->maps, segment->memory);
}

static int by_offset(const void *a, const void *b)
{
	return compare_u64((*(const struct segment *const *)a)->offset, (*(const struct segment *const *)b)->offset);
}

void chunks_open(struct chunks *chunks, const struct core_origin *origin, const enum early_part *part)
{
	const struct core_facts *core = origin->core;
	const struct segment **order = must(calloc(core->summary.segment_count + 1, sizeof(struct segment *)));
	for (size_t i = 0; i < core->summary.segment_count; i++)
		order[i] = &core->segments[i];
	qsort(order, core->summary.segment_count, sizeof(struct segment *), by_offset);
	*chunks =
		(struct chunks){ .origin = origin, .part = part, .order = order, .position = core->summary.notes.end };
}

/* False when there is none left. */
static bool start_next_segment(struct chunks *chunks)
{
	const struct early *early = chunks->origin->early;
	while (chunks->order[chunks->next_segment]) {
		const struct segment *segment = chunks->order[chunks->next_segment++];
		const struct mapping *mapping = segment_mapping(segment, chunks->origin->process);
		if (!mapping || (chunks->part && early_part_of(early, mapping) != *chunks->part))
			continue;
		chunks->segment = segment;
		chunks->is_taken = early && early_has_taken(early, mapping);
		page_walk_start(&chunks->walk, chunks->origin->process, mapping, segment_dumped(segment));
		return true;
	}
	return false;
}

static int next_run_of_segment(struct chunks *chunks)
{
	if (chunks->is_taken)
		return taken_next_run(&chunks->origin->early->taken, &chunks->walk.left, &chunks->rest);
	return page_walk_next(&chunks->walk, &chunks->rest);
}

/* 1 once chunks->rest has pages, 0 at the end, or -errno. */
static int find_next_run(struct chunks *chunks)
{
	if (range_bytes(chunks->rest.memory) > 0)
		return 1;
	do {
		int r = next_run_of_segment(chunks);
		if (r != 0)
			return r;
	} while (start_next_segment(chunks));
	return 0;
}

int chunks_next(struct chunks *chunks, uint64_t max_bytes, struct chunk *chunk)
{
	chunk->start = chunks->position;
	chunk->count = 0;

	for (uint64_t room = max_bytes; room > 0 && chunk->count < CHUNK_RUNS; chunk->count++) {
		int r = find_next_run(chunks);
		chunks->done = r == 0;
		if (r <= 0)
			return r;

		struct page_run run = chunks->rest;
		run.memory.end = MIN(run.memory.end, add_or_max(run.memory.start, room));
		chunks->rest.memory.start = run.memory.end;
		room -= range_bytes(run.memory);

		uint64_t offset = chunks->segment->offset + (run.memory.start - chunks->segment->memory.start);
		chunks->position = offset + range_bytes(run.memory);
		chunk->runs[chunk->count] = run;
		chunk->in_file[chunk->count] = (struct range){ .start = offset, .end = chunks->position };
	}
	return 0;
}

void chunks_close(struct chunks *chunks)
{
	free(TAKE(chunks->order, NULL));
}
