/* Fills the storer's pieces. */
#include "handler/transfer.h"

#include "base/io.h"
#include "handler/direct_checks.h"

#include <poll.h>

/* Two for each thread's stack, one for its control block, and one or two for each mapping. */
#define MAX_WANTED_RANGES (3 * STACKS_MAX_THREADS + 2 * CORE_MAX_SEGMENTS)
/* From the write-pattern benchmark: so many bytes are still in the CPU's cache when their zeros are looked for. */
#define READ_BYTES (256 * KIB)
/* Stacks and small heaps matter most, should the rest of a process that has gone have to be given up. */
#define MAX_SMALL_BYTES (16 * MIB)

static struct ranges ask_for_wanted(struct reader *reader)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_WANTED_PARTS,
		                   .max_reply_bytes = MAX_WANTED_RANGES * sizeof(struct range) };
	struct ranges wanted = { 0 };
	if (reader_ask(reader, &request, &reply) < 0)
		return wanted;

	FOREACH_N(range, (const struct range *)reply.bytes, reply.header.length / sizeof(struct range))
		ranges_add(&wanted, *range);
	ranges_normalize(&wanted);
	if (ranges_bytes(&wanted) > WANTED_PARTS_MAX_BYTES) {
		reader_reject(reader);
		ranges_free(&wanted);
	}
	return wanted;
}

void stream_parts_open(struct stream_parts *parts, struct reader *reader)
{
	*parts = (struct stream_parts){ .wanted = ask_for_wanted(reader) };
}

/* Takes the stream's bytes, in order. */
static void keep_parts(struct stream_parts *parts, const struct intake *intake, const uint8_t *bytes,
                       struct range given)
{
	const struct ranges *wanted = &parts->wanted;
	for (size_t i = range_search(wanted->items, wanted->count, sizeof(struct range), given.start);
	     i < wanted->count && wanted->items[i].start < given.end; i++) {
		struct range part = range_overlap(wanted->items[i], given);
		part.start = MAX(part.start, intake->start_bytes);
		if (pwrite_all(intake->start_fd, bytes + (part.start - given.start), range_bytes(part), part.start) < 0)
			parts->wanted.count = i;
	}
	parts->seen_bytes = given.end;
}

void stream_parts_finish(struct stream_parts *parts, struct intake *intake)
{
	AUTO_FREE uint8_t *buffer = must(malloc(READ_BYTES));
	intake_enlarge_buffer(intake);
	parts->seen_bytes = MAX(parts->seen_bytes, intake->start_bytes);
	while (parts->wanted.count > 0 && parts->seen_bytes < parts->wanted.items[parts->wanted.count - 1].end) {
		ssize_t n = intake_read(intake, buffer, READ_BYTES, parts->seen_bytes);
		if (n <= 0)
			break;
		keep_parts(parts, intake, buffer,
		           (struct range){ .start = parts->seen_bytes, .end = parts->seen_bytes + n });
	}
	ranges_remove(&parts->wanted, (struct range){ .start = parts->seen_bytes, .end = UNLIMITED });
}

/* result is what the intake gave: a count, 0 or -errno. */
static struct transfer_result after_read(const struct transfer *transfer, ssize_t result, uint64_t offset)
{
	if (result > 0)
		return stopped(STOP_NONE, 0, offset);
	if (result < 0)
		return stopped(STOP_READ_FAILED, result, offset);
	return stopped(intake_expiry(transfer->early->intake) ?: STOP_AT_END, 0, offset);
}

/* Pieces end on round offsets, as O_DIRECT wants them to. */
static uint64_t room_at(const struct piece *piece, uint64_t offset)
{
	return piece->max_bytes - offset % piece->max_bytes;
}

static struct transfer_result fill_by_splice(struct transfer *transfer, struct piece *piece, uint64_t offset)
{
	uint64_t end = offset + room_at(piece, offset);
	ssize_t n;
	/* A pipe counts buffers and not bytes, so it may be full before the piece is. */
	do {
		n = intake_splice(transfer->early->intake, piece->pipe_fds[1], end - offset, offset);
		piece_add(piece, (struct range){ .start = offset, .end = offset + MAX(n, 0) });
		offset += MAX(n, 0);
	} while (n > 0 && offset < end &&
	         poll(&(struct pollfd){ .fd = piece->pipe_fds[1], .events = POLLOUT }, 1, 0) > 0);

	if (n >= 0)
		return after_read(transfer, n, offset);
	transfer->method = METHOD_COPY;
	return stopped(STOP_NONE, 0, offset);
}

/* Reads until it has whole blocks, so that each block of zeros is seen as one. Gives the last read's result. */
static ssize_t read_blocks(struct intake *intake, uint8_t *buffer, struct range *range)
{
	uint64_t wanted_end = TAKE(range->end, range->start);
	ssize_t n;
	do {
		n = intake_read(intake, buffer + range_bytes(*range), wanted_end - range->end, range->end);
		range->end += MAX(n, 0);
	} while (n > 0 && range->end < wanted_end && range->end % BLOCK_BYTES != 0);
	return n;
}

/* The bytes lie behind those of the piece. Blocks of zeros are left out, and become holes. */
static void add_without_zeros(struct piece *piece, struct range range)
{
	char *bytes = (char *)piece->buffer + piece->bytes;
	for (size_t end = 0; end < range_bytes(range);) {
		size_t start = block_run_end(bytes, end, range_bytes(range), range.start, true);
		end = block_run_end(bytes, start, range_bytes(range), range.start, false);
		if ((char *)piece->buffer + piece->bytes != bytes + start)
			memmove(piece->buffer + piece->bytes, bytes + start, end - start);
		piece_add(piece, (struct range){ .start = range.start + start, .end = range.start + end });
	}
}

/* It reads no further than the end. */
static struct transfer_result fill_by_copy(struct transfer *transfer, struct piece *piece, uint64_t offset,
                                           uint64_t end)
{
	struct intake *intake = transfer->early->intake;
	uint64_t max_bytes = piece->max_bytes - offset % BLOCK_BYTES;
	ssize_t n = 1;
	while (n > 0 && offset < end && piece->bytes < max_bytes &&
	       piece->count + READ_BYTES / BLOCK_BYTES < PIECE_MAX_RANGES) {
		offset = MIN(intake_skip_hole(intake, offset), end);
		uint64_t length = MIN(READ_BYTES - offset % BLOCK_BYTES, max_bytes - piece->bytes);
		struct range range = { .start = offset, .end = MIN(offset + length, end) };
		if (range_bytes(range) > 0)
			n = read_blocks(intake, piece->buffer + piece->bytes, &range);
		if (transfer->parts)
			keep_parts(transfer->parts, intake, piece->buffer + piece->bytes, range);
		add_without_zeros(piece, range);
		offset = range.end;
	}
	return after_read(transfer, n, offset);
}

static struct transfer_result send_stream(struct transfer *transfer, uint64_t offset, uint64_t end)
{
	struct transfer_result result = stopped(STOP_NONE, 0, offset);
	for (struct piece *piece;
	     result.stop == STOP_NONE && offset < end && (piece = storer_next_piece(transfer->storer));) {
		bool splices = transfer->method == METHOD_SPLICE;
		if (splices)
			result = fill_by_splice(transfer, piece, offset);
		else
			result = fill_by_copy(transfer, piece, offset, end);
		if (transfer->early->way == EARLY_STREAM && early_check(transfer->early) != STOP_NONE)
			return stopped(early_check(transfer->early), 0, offset);
		storer_send_piece(transfer->storer, piece, splices);
		offset = result.good_bytes;
	}
	return result;
}

struct transfer_result transfer_stream(struct transfer *transfer, uint64_t offset)
{
	intake_enlarge_buffer(transfer->early->intake);
	return send_stream(transfer, offset, UNLIMITED);
}

/* Goes through the touched pages of the segments. */
struct cursor {
	const struct segment **order; /* up to a NULL */
	size_t index;
	bool is_walking; /* that segment */
	struct page_walk walk;
	struct page_run rest; /* of a run that the last piece had no room for */
};

/* A place in that order. */
struct position {
	size_t index;
	uint64_t offset;
};

static int by_offset(const void *a, const void *b)
{
	return compare_u64((*(const struct segment *const *)a)->offset, (*(const struct segment *const *)b)->offset);
}

static int small_ones_first(const void *a, const void *b)
{
	bool a_is_large = (*(const struct segment *const *)a)->file_bytes > MAX_SMALL_BYTES;
	bool b_is_large = (*(const struct segment *const *)b)->file_bytes > MAX_SMALL_BYTES;
	return a_is_large - b_is_large ?: by_offset(a, b);
}

static const struct segment **order_segments(const struct core_facts *core, bool is_in_order)
{
	const struct segment **order = must(calloc(core->summary.segment_count + 1, sizeof(struct segment *)));
	size_t count = 0;
	FOREACH_SEGMENT(segment, core)
		if (segment->file_bytes > 0)
			order[count++] = segment;
	if (is_in_order)
		qsort(order, count, sizeof(struct segment *), by_offset);
	else
		qsort(order, count, sizeof(struct segment *), small_ones_first);
	return order;
}

/* 1 once the cursor's rest has pages, 0 at the end, or -errno. */
static int find_next_run(const struct early *early, struct cursor *cursor)
{
	while (range_bytes(cursor->rest.memory) == 0) {
		const struct segment *segment = cursor->order[cursor->index];
		if (!segment)
			return 0;
		if (!cursor->is_walking)
			page_walk_start(&cursor->walk, early->process, segment_mapping(segment, early->process),
			                segment_dumped(segment));
		int r = early_next_run(early, &cursor->walk, &cursor->rest);
		if (r < 0)
			return r;
		cursor->is_walking = r > 0;
		cursor->index += r == 0;
	}
	return 1;
}

/* Moves the position past what it adds. Gives 1 if there is more, 0 at the end, or -errno. */
static int fill_from_memory(struct early *early, struct cursor *cursor, struct piece *piece, struct position *position)
{
	int r;
	while ((r = find_next_run(early, cursor)) > 0 && piece->bytes < piece->max_bytes &&
	       piece->count < PIECE_MAX_RANGES) {
		const struct segment *segment = cursor->order[cursor->index];
		struct page_run run = cursor->rest;
		uint64_t offset = segment->offset + (run.memory.start - segment->memory.start);
		piece->data_end = offset + range_bytes(run.memory);
		run.memory.end = MIN(run.memory.end, run.memory.start + (piece->max_bytes - piece->bytes));
		r = early_read(early, run, piece->buffer + piece->bytes);
		if (r < 0)
			return r;

		cursor->rest.memory.start = run.memory.end;
		*position = (struct position){ .index = cursor->index, .offset = offset + range_bytes(run.memory) };
		piece_add(piece, (struct range){ .start = offset, .end = position->offset });
	}
	return r;
}

/* The position is where the bytes end that are known to be right. */
static struct transfer_result send_memory(struct transfer *transfer, struct cursor *cursor, struct position *position)
{
	struct early *early = transfer->early;
	int r = 1;
	for (struct piece *piece; r > 0 && (piece = storer_next_piece(transfer->storer));) {
		struct position next = *position;
		r = fill_from_memory(early, cursor, piece, &next);
		/* Even an empty piece is checked: memory that has been freed looks like holes. */
		enum stop stop = early_check(early);
		if (stop != STOP_NONE)
			return stopped(stop, 0, position->offset);
		storer_send_piece(transfer->storer, piece, false);
		intake_note_progress(early->intake);
		*position = next;
	}
	if (r == -ESRCH && early->way == EARLY_COPIED)
		return stopped(intake_expiry(early->intake) ?: STOP_DUMP_ABORTED, 0, position->offset);
	if (r < 0)
		return stopped(STOP_MEMORY_UNREADABLE, r, position->offset);
	return stopped(STOP_NONE, 0, position->offset);
}

static void send_tail(struct transfer *transfer)
{
	const struct core_summary *summary = &transfer->early->core->summary;
	if (summary->tail_bytes == 0)
		return;
	struct piece *piece = storer_next_piece(transfer->storer);
	if (!piece)
		return;
	memcpy(piece->buffer, summary->tail, summary->tail_bytes);
	piece_add(piece,
	          (struct range){ .start = summary->core_bytes - summary->tail_bytes, .end = summary->core_bytes });
	storer_send_piece(transfer->storer, piece, false);
}

/*
 * Segments that were sent out of order lie all over the file. So what has been written stays, and the headers no longer
 * name the rest, which a debugger would show as zeros. Gives how much that is, or UNKNOWN.
 */
static uint64_t leave_rest_out(struct transfer *transfer, const struct segment **order, struct position position)
{
	const struct core_summary *summary = &transfer->early->core->summary;
	AUTO_FREE uint8_t *headers = must(malloc(summary->notes.start));
	if (pread_exact(transfer->early->intake->start_fd, headers, summary->notes.start, 0) < 0)
		return UNKNOWN;

	uint64_t missing_bytes = 0;
	for (size_t i = position.index; order[i]; i++) {
		uint64_t size = 0;
		if (i == position.index)
			size = sub_or_zero(position.offset, order[i]->offset);
		if (order[i]->sizes_offset + 2 * summary->word_bytes > summary->notes.start)
			return UNKNOWN;
		if (size == order[i]->file_bytes)
			continue;

		/* corecatch runs only on little-endian machines. */
		memcpy(headers + order[i]->sizes_offset, &size, summary->word_bytes);
		memcpy(headers + order[i]->sizes_offset + summary->word_bytes, &size, summary->word_bytes);
		missing_bytes += order[i]->file_bytes - size;
	}
	transfer->new_headers = (struct span){ .bytes = TAKE(headers, NULL), .length = summary->notes.start };
	return missing_bytes;
}

/* False for an offset that is in no segment. */
static bool find_position(const struct segment **order, uint64_t offset, struct position *ret)
{
	for (size_t i = 0; order[i]; i++) {
		if (offset >= order[i]->offset && offset - order[i]->offset < order[i]->file_bytes) {
			*ret = (struct position){ .index = i, .offset = offset };
			return true;
		}
	}
	return false;
}

static struct transfer_result keep_what_was_sent(struct transfer *transfer, const struct segment **order,
                                                 struct transfer_result result, struct position position)
{
	const struct core_summary *summary = &transfer->early->core->summary;
	struct transfer_result refusal = storer_settle(transfer->storer);
	if (refusal.stop != STOP_NONE && !find_position(order, refusal.good_bytes, &position))
		return stopped(refusal.stop, refusal.error, MIN(refusal.good_bytes, summary->notes.end));
	if (refusal.stop != STOP_NONE)
		result = refusal;
	if (result.stop == STOP_NONE)
		return stopped(STOP_AT_END, 0, summary->core_bytes);

	uint64_t missing_bytes = leave_rest_out(transfer, order, position);
	if (missing_bytes == UNKNOWN)
		return stopped(result.stop, result.error, summary->notes.end);
	result = stopped(result.stop, result.error, summary->core_bytes);
	result.missing_bytes = missing_bytes;
	return result;
}

struct transfer_result transfer_memory(struct transfer *transfer)
{
	const struct early *early = transfer->early;
	const struct core_summary *summary = &early->core->summary;
	struct transfer_result result = send_stream(transfer, 0, summary->notes.end);
	if (result.stop != STOP_NONE)
		return result;

	/* Of a copy that was cut short, the start is there, and not the small mappings. */
	bool is_in_order =
		early->way == EARLY_NOT || transfer->method == METHOD_COMPRESS || early->saved.cut_address != 0;
	AUTO_FREE const struct segment **order = order_segments(early->core, is_in_order);
	AUTO_FREE struct cursor *cursor = must(calloc(1, sizeof(*cursor)));
	cursor->order = order;
	struct position position = { .offset = summary->notes.end };

	/* The tail is sent early if it can be, so that it is there whatever becomes of the memory. */
	if (!is_in_order)
		send_tail(transfer);
	result = send_memory(transfer, cursor, &position);
	if (!is_in_order)
		return keep_what_was_sent(transfer, order, result, position);
	/* The failure may have come after all the bytes. Such a file must not look whole. */
	if (result.stop != STOP_NONE)
		return stopped(result.stop, result.error, MIN(result.good_bytes, summary->core_bytes - 1));
	send_tail(transfer);
	return stopped(STOP_AT_END, 0, summary->core_bytes);
}
