/* Reads the headers and notes of a core, from its file or as its stream arrives, and sums them up. */
#include "elfcore/linkmap.h"

#include "base/io.h"
#include "elfcore/stack_key.h"
#include "reader/jobs.h"
#include <sys/stat.h>

/* Of notes past the limit, the start still tells who crashed. */
#define FIRST_NOTES_BYTES (64 * KIB)

/* Takes in as much of the stream's start as its file has by now, up to this length. */
static bool take_start(struct reading *reading, uint64_t length)
{
	struct stat file;
	if (fstat(reading->stream_fd, &file) < 0)
		return false;
	size_t have = reading->start_bytes, wanted = MIN(length, (uint64_t)file.st_size);
	if (wanted > have) {
		reading->start = must(realloc(reading->start, wanted));
		if (pread_exact(reading->stream_fd, reading->start + have, wanted - have, have) >= 0)
			reading->start_bytes = wanted;
	}
	return reading->start_bytes >= length;
}

/* Asks for the stream until its start is this long, and says whether it is. */
static bool fetch_start(struct reading *reading, uint64_t length, bool waits_briefly)
{
	if (reading->start_bytes >= length || take_start(reading, length))
		return true;
	return say_and_wait(SAY_WANT, length, waits_briefly) >= 0 && take_start(reading, length);
}

static int read_stream(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct reading *reading = context;
	uint64_t end = add_or_max(offset, length);
	if (end > CORE_MAX_HEAD_BYTES || !fetch_start(reading, end, false))
		return -ENODATA;
	memcpy(buffer, reading->start + offset, length);
	return 0;
}

/* Says whether it got all of them. */
static bool read_notes_of_stream(struct reading *reading, struct source stream)
{
	const struct core_head *head = &reading->head;
	bool has_all;
	if (head->notes.start <= head->data_offset) {
		has_all = head->notes.start <= CORE_MAX_HEAD_BYTES && core_notes_are_within_limit(head, stream) &&
		          fetch_start(reading, head->notes.end, false);
		if (!has_all && head->notes.start <= CORE_MAX_HEAD_BYTES)
			fetch_start(reading, head->notes.start + FIRST_NOTES_BYTES, false);
	} else {
		/* gdb writes the notes last. They are waited for only while such a core arrives briskly. */
		has_all = head->notes.end <= CORE_MAX_HEAD_BYTES && fetch_start(reading, head->notes.end, true);
	}

	struct range arrived = { .start = head->notes.start, .end = MIN(head->notes.end, reading->start_bytes) };
	if (range_bytes(arrived) > 0)
		core_notes_parse(&reading->notes, head, reading->start + arrived.start, range_bytes(arrived));
	return has_all;
}

static void sum_up_notes(struct core_summary *summary, const struct core_notes *notes)
{
	summary->has_notes = true;
	summary->thread_count = notes->thread_count;
	summary->pid = notes->pid;
	summary->uid = notes->uid;
	summary->gid = notes->gid;
	if (notes->thread_count > 0) {
		struct range registers = notes->threads[0].registers;
		summary->crashed_tid = notes->threads[0].tid;
		summary->stack_pointer = notes->threads[0].stack_pointer;
		memcpy(summary->registers, notes->raw + registers.start,
		       MIN(range_bytes(registers), sizeof(summary->registers)));
	}
	summary->entry_address = core_notes_auxv(notes, AT_ENTRY);

	summary->signal = notes->signal;
	summary->signal_code = INT64_MIN;
	if (notes->has_signal_code)
		summary->signal_code = notes->signal_code;
	summary->fault_address = notes->fault_address;
	summary->sender_pid = notes->sender_pid;
	summary->sender_uid = notes->sender_uid;
	summary->system_call = notes->system_call;

	memcpy(summary->comm, notes->comm, sizeof(notes->comm));
	memcpy(summary->arguments, notes->arguments, sizeof(notes->arguments));
	memcpy(summary->system, notes->system, sizeof(notes->system));
	const struct core_file *exe = core_notes_find_file(notes, summary->entry_address);
	if (exe)
		memcpy(summary->exe, exe->path, strnlen(exe->path, sizeof(summary->exe) - 1));
	summary->auxv_bytes = MIN(notes->auxv_bytes, sizeof(summary->auxv));
	if (notes->auxv)
		memcpy(summary->auxv, notes->auxv, summary->auxv_bytes);
}

static int reply_with_facts(struct reading *reading, struct reply *reply)
{
	const struct core_head *head = &reading->head;
	struct core_summary *summary = &reading->summary;
	reply->parts[0] = (struct span){ .bytes = summary, .length = sizeof(*summary) };
	if (summary->head_status != HEAD_VALID)
		return 0;

	summary->machine = head->ehdr.e_machine;
	summary->word_bytes = head->word_bytes;
	summary->core_bytes = head->core_bytes;
	summary->notes = head->notes;
	summary->segment_count = head->segment_count;
	summary->has_other_data = head->has_other_data;
	summary->tail_bytes = core_head_encode_tail(head, summary->tail);
	if (reading->notes.raw) {
		sum_up_notes(summary, &reading->notes);
		summary->stack_key = stack_key_of_registers(head, &reading->notes);
	}

	uint64_t *thread_pointers = must(calloc(summary->thread_count + 1, sizeof(uint64_t)));
	for (size_t i = 0; i < summary->thread_count; i++)
		thread_pointers[i] = reading->notes.threads[i].thread_pointer;
	reply->owned = thread_pointers;
	reply->parts[1] =
		(struct span){ .bytes = head->segments, .length = head->segment_count * sizeof(struct segment) };
	reply->parts[2] = (struct span){ .bytes = thread_pointers, .length = summary->thread_count * sizeof(uint64_t) };
	return 0;
}

int job_open_stream(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	struct source stream = { .read = read_stream, .context = reading };
	reading->stream_fd = TAKE(request->fds[0], -1);
	reading->summary.head_status = core_head_read(&reading->head, stream);
	if (reading->summary.head_status == HEAD_VALID)
		reading->summary.has_all_notes =
			read_notes_of_stream(reading, stream) && !reading->head.too_many_segments;
	return reply_with_facts(reading, reply);
}

/* Remembers the error, which core_head_read() does not pass on. */
static int read_file(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct reading *reading = context;
	reading->read_error = source_read(contents_source(&reading->contents), buffer, length, offset);
	return reading->read_error;
}

int job_open_file(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	struct core_summary *summary = &reading->summary;
	int r = corefile_open(&reading->file, request->fds[0], request->header.is_compressed);
	if (r < 0)
		return r;

	struct source file = { .read = read_file, .context = reading };
	summary->head_status = core_head_read(&reading->head, file);
	summary->read_error = reading->read_error;
	if (summary->head_status == HEAD_VALID) {
		summary->read_error = core_notes_read(&reading->notes, &reading->head, file);
		if (reading->head.too_many_segments)
			summary->read_error = -E2BIG;
		summary->has_all_notes = summary->read_error == 0;
		if (summary->has_all_notes && reading->notes.file_count == 0)
			link_map_infer_files(&reading->notes, core_memory_source(&reading->memory));
	}
	if (request->header.numbers[0])
		summary->notes_hash = hash_bytes(HASH_START, reading->notes.raw, reading->notes.raw_bytes);
	return reply_with_facts(reading, reply);
}

int job_leave_out(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	struct ranges left_out = ranges_of(request);
	core_head_leave_out(&reading->head, reading->start, &left_out);
	int r = sink_write(sink_of_pieces(), reading->start, reading->head.notes.start, 0);
	if (r < 0)
		return r;
	reply->numbers[0] = reading->head.notes.start;
	return reply_with_facts(reading, reply);
}
