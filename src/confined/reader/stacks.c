/* Makes a stacks core from a core's file, from its living process, or from the parts that were kept of its stream. */
#include "base/io.h"
#include "elfcore/environment.h"
#include "elfcore/selection.h"
#include "elfcore/stack_key.h"
#include "reader/jobs.h"

/* The link map lies in the program's data, in the linker's small arenas, or at the start of the heap. */
#define SEGMENT_START_BYTES (256 * KIB)

static void want(struct ranges *wanted, const struct core_head *head, struct range memory, uint64_t *budget)
{
	const struct segment *segment = core_head_find_segment(head, memory.start);
	if (!segment)
		return;
	uint64_t length = range_bytes(range_overlap(memory, segment_dumped(segment)));
	if (length > *budget)
		return;

	uint64_t offset = segment->offset + (memory.start - segment->memory.start);
	ranges_add(wanted, (struct range){ .start = offset, .end = offset + length });
	*budget -= length;
}

int job_wanted_parts(void *state, struct message *request, struct reply *reply)
{
	const struct reading *reading = state;
	const struct core_head *head = &reading->head;
	(void)request;
	AUTO(stacks_free) struct stacks stacks = { .head = head, .notes = &reading->notes };
	struct ranges wanted = { 0 };
	uint64_t budget = WANTED_PARTS_MAX_BYTES;

	stacks_select_by_notes(&stacks);
	FOREACH_N(range, stacks.ranges.items, stacks.ranges.count)
		want(&wanted, head, *range, &budget);
	FOREACH_N(segment, head->segments, head->segment_count) {
		struct range memory = segment_dumped(segment);
		memory.end = MIN(memory.end, add_or_max(memory.start, SEGMENT_START_BYTES));
		want(&wanted, head, memory, &budget);
	}
	reply->owned = wanted.items;
	reply->parts[0] = (struct span){ .bytes = wanted.items, .length = wanted.count * sizeof(struct range) };
	return 0;
}

static int read_parts(void *context, void *buffer, size_t length, uint64_t offset)
{
	const struct reading *reading = context;
	const struct ranges *parts = &reading->parts;
	uint64_t covered_end = offset;
	size_t i = range_search(parts->items, parts->count, sizeof(struct range), offset);
	for (; covered_end < offset + length; i++) {
		if (i == parts->count || !range_has(parts->items[i], covered_end))
			return -ENODATA;
		covered_end = parts->items[i].end;
	}
	return pread_exact(reading->stream_fd, buffer, length, offset);
}

static int read_process(void *context, void *buffer, size_t length, uint64_t address)
{
	struct reading *reading = context;
	const struct ranges *unreadable = &reading->unreadable;
	size_t next = range_search(unreadable->items, unreadable->count, sizeof(struct range), address);
	if (next < unreadable->count && unreadable->items[next].start < add_or_max(address, length))
		return -EFAULT;

	uint64_t page_address = address - address % BLOCK_BYTES;
	if (page_address == 0 || length > page_address + BLOCK_BYTES - address)
		return pread_exact(reading->process_fd, buffer, length, address);

	/* The search for clues reads a thousand single words while the process is held, and most lie near the last. */
	if (page_address != reading->page_address) {
		reading->page_address = 0;
		int r = pread_exact(reading->process_fd, reading->page, BLOCK_BYTES, page_address);
		if (r < 0)
			return r;
		reading->page_address = page_address;
	}
	memcpy(buffer, reading->page + (address - page_address), length);
	return 0;
}

static struct core_memory open_memory(struct reading *reading, struct message *request, enum stacks_kind kind)
{
	struct core_memory memory = reading->memory;
	if (kind == STACKS_OF_PARTS) {
		reading->parts = ranges_of(request);
		request->bytes = NULL;
		memory.backing = (struct source){ .read = read_parts, .context = reading };
	}
	if (kind == STACKS_OF_PROCESS) {
		reading->process_fd = TAKE(request->fds[0], -1);
		reading->unreadable = ranges_of(request);
		reading->page_address = 0;
		request->bytes = NULL;
		memory.backing = (struct source){ .read = read_process, .context = reading };
		memory.by_offset = false;
	}
	return memory;
}

static int choose_for_export(struct reading *reading, bool redacts)
{
	struct stacks *stacks = &reading->stacks;
	if (reading->file.size_bytes < reading->head.core_bytes)
		return -EBADMSG;
	FOREACH_N(segment, reading->head.segments, reading->head.segment_count)
		ranges_add(&stacks->ranges, segment_dumped(segment));
	stacks_drop_environment(stacks, redacts);
	if (redacts)
		stacks_redact(stacks, &reading->redaction);
	return 0;
}

int job_choose_stacks(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	enum stacks_kind kind = request->header.numbers[0];
	reading->stacks_memory = open_memory(reading, request, kind);
	stacks_free(&reading->stacks);
	reading->stacks = (struct stacks){ .head = &reading->head,
		                           .notes = &reading->notes,
		                           .memory = core_memory_source(&reading->stacks_memory) };

	uint64_t script_key = 0;
	if (kind == STACKS_OF_PROCESS)
		script_key = stacks_add_python_frames(&reading->stacks, &reading->stacks_memory.backing);
	if (kind == STACKS_OF_CORE)
		script_key = stacks_add_python_frames(&reading->stacks, NULL);

	int r = 0;
	if (kind == STACKS_TO_EXPORT || kind == STACKS_REDACTED)
		r = choose_for_export(reading, kind == STACKS_REDACTED);
	else
		stacks_select(&reading->stacks);
	reply->numbers[0] = stacks_bytes(&reading->stacks);
	reply->numbers[1] = stack_key(&reading->stacks, request->header.numbers[1]) ^ script_key;
	return r;
}

int job_write_stacks(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	(void)request;
	int r = stacks_write(&reading->stacks, sink_of_pieces(), &reply->numbers[0]);
	fd_close(&reading->process_fd);
	return r;
}
