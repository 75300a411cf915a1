/* Cuts the touched pages of a process into chunks, in the order of its core file. */
#include "transfer/chunks.h"

const struct mapping *segment_mapping(const struct segment *segment, const struct process *process)
{
	const struct mapping *mapping = maps_find(&process->maps, segment->memory.start);
	if (!mapping || mapping->memory.start != segment->memory.start || mapping->memory.end != segment->memory.end)
		return NULL;
	return mapping;
}

static int by_offset(const void *a, const void *b)
{
	return compare_u64((*(const struct segment *const *)a)->offset, (*(const struct segment *const *)b)->offset);
}

static bool is_in_part(const struct mapping *mapping, struct memory_part part)
{
	return !part.early || early_part_of(part.early, mapping) == part.which;
}

void chunks_open(struct chunks *chunks, const struct core_facts *core, const struct process *process,
                 struct memory_part part)
{
	const struct segment **order = must(calloc(core->summary.segment_count + 1, sizeof(struct segment *)));
	for (size_t i = 0; i < core->summary.segment_count; i++)
		order[i] = &core->segments[i];
	qsort(order, core->summary.segment_count, sizeof(struct segment *), by_offset);
	*chunks = (struct chunks){
		.process = process, .part = part, .order = order, .position = core->summary.notes.end
	};
}

/* False when there is none left. */
static bool start_next_segment(struct chunks *chunks)
{
	while (chunks->order[chunks->next_segment]) {
		const struct segment *segment = chunks->order[chunks->next_segment++];
		const struct mapping *mapping = segment_mapping(segment, chunks->process);
		if (mapping && is_in_part(mapping, chunks->part)) {
			chunks->segment = segment;
			page_walk_start(&chunks->walk, chunks->process, mapping, segment_dumped(segment));
			return true;
		}
	}
	return false;
}

/* 1 once chunks->rest has pages, 0 at the end, or -errno. */
static int find_next_run(struct chunks *chunks)
{
	if (range_bytes(chunks->rest.memory) > 0)
		return 1;
	do {
		int r = page_walk_next(&chunks->walk, &chunks->rest);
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
