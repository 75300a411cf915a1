/* Cuts the touched pages of a process into chunks, in the order of its core file. */
#include "capture/chunks.h"

#include "capture/survey.h"

static int by_offset(const void *a, const void *b)
{
	return compare_u64((*(const struct segment *const *)a)->offset, (*(const struct segment *const *)b)->offset);
}

static bool in_pass(enum pass pass, const struct mapping *mapping)
{
	return pass == PASS_ALL || (pass == PASS_PRIVATE) == (mapping->backing == BACKING_ANONYMOUS);
}

void chunks_open(struct chunks *chunks, const struct core_head *head, const struct process *process, enum pass pass,
                 uint64_t position)
{
	const struct segment **order = must(calloc(head->segment_count + 1, sizeof(struct segment *)));
	for (size_t i = 0; i < head->segment_count; i++)
		order[i] = &head->segments[i];
	qsort(order, head->segment_count, sizeof(struct segment *), by_offset);
	*chunks = (struct chunks){ process, pass, order, .position = position };
}

static int next_run(struct chunks *chunks)
{
	while (!chunks->segment || range_bytes(chunks->rest.memory) == 0) {
		int r = chunks->segment ? page_walk_next(&chunks->walk, &chunks->rest) : 0;
		if (r < 0)
			return r;
		if (r > 0)
			continue;
		if (!chunks->order[chunks->next_segment])
			return 0;

		chunks->segment = chunks->order[chunks->next_segment++];
		if (!survey_walk(&chunks->walk, chunks->process, chunks->segment) ||
		    !in_pass(chunks->pass, chunks->walk.mapping))
			chunks->segment = NULL;
	}
	return 1;
}

int chunks_next(struct chunks *chunks, uint64_t most_bytes, struct chunk *chunk)
{
	chunk->start = chunks->position;
	chunk->count = 0;

	for (uint64_t room = most_bytes; room > 0 && chunk->count < CHUNK_RUNS; chunk->count++) {
		int r = next_run(chunks);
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
		chunk->in_file[chunk->count] = (struct range){ offset, chunks->position };
	}
	return 0;
}

void chunks_close(struct chunks *chunks)
{
	free(TAKE(chunks->order, NULL));
}
