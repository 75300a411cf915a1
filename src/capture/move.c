/* Moves the core into its file, by the method that was decided, or by the next best. */
#include "archive/seekable.h"
#include "base/io.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/direct.h"
#include "capture/sieve.h"
#include "capture/stream.h"

/* The process waits for this, unlike for the daemon. */
#define HURRIED_LEVEL 1

static int open_core(struct capture *capture)
{
	const struct decision *decision = &capture->decision;
	bool packed = decision->method == METHOD_COMPRESS;
	uint64_t core_bytes = capture->situation.core_bytes;
	AUTO_FREE char *name = text_format("%s.core%s", record_id(capture->record), packed ? ".zst" : "");

	struct writer_options options = {
		.reader = record_reader(capture->record),
		.chunk_bytes = capture->settings.chunk_bytes,
		.max_bytes = decision->max_bytes,
		.size_bytes = packed || core_bytes == UNKNOWN ? 0 : core_bytes,
		.dense = packed || decision->method == METHOD_SPLICE,
	};
	return writer_open(&capture->core, &capture->store, capture->store.crashes_fd, name, options);
}

/* in_order is set when the core is compressed on the way. -EAGAIN if the stream should be tried instead. */
static int move_directly(struct capture *capture, struct sink in_order)
{
	struct direct direct = { &capture->head, &capture->process, &capture->input,
		                 &capture->core, in_order,          .touched_bytes = capture->situation.touched_bytes };
	if (capture->early.process && !in_order.write) {
		early_prepare(&capture->early, &capture->head, &capture->notes);
		direct.early = capture->early.refusal ? NULL : &capture->early;
	}

	int r = direct_copy(&direct);
	capture->core_position = direct.position;
	if (!direct.unreadable || capture->early.released)
		return r;
	object_set_text(capture->record, "not_direct", "some of its memory could not be read through /proc");
	return -EAGAIN;
}

/* Drains the stream. If there is no other way to the stacks, they are sieved out on the way. */
static int move_through(struct capture *capture, struct sink sink)
{
	stream_enlarge(&capture->input);
	if (capture->stacks_error != -ENODATA || !capture->has_notes || capture->input.is_file)
		return sink.write ? stream_copy(&capture->input, sink, &capture->core_position) : 0;

	AUTO(sieve_close) struct sieve sieve;
	sieve_open(&sieve, &capture->head, &capture->notes, sink);
	int r = stream_copy(&capture->input, (struct sink){ sieve_write, &sieve }, &(uint64_t){ 0 });
	capture->core_position = sieve.next_bytes;
	r = sieve.next_error ?: r;

	/* The store has one writer at a time, and a core that is dropped leaves room for its stacks. */
	if (!sink.write || (r < 0 && capture->decision.on_trial)) {
		if (capture->core.fd >= 0)
			writer_end(&capture->core, 0);
		space_catch_up(&capture->store);
		capture->core_position = 0;
		capture_stacks_from(capture, (struct source){ sieve_read, &sieve }, true);
	}
	return r;
}

static int move_compressed(struct capture *capture)
{
	AUTO(packer_close) struct packer packer;
	packer_open(&packer, (struct sink){ writer_write, &capture->core }, HURRIED_LEVEL);

	struct sink sink = { packer_write, &packer };
	int r = capture->situation.can_read_directly ? move_directly(capture, sink) : move_through(capture, sink);
	if (r == -EAGAIN)
		return r;

	/* A stream that was cut still makes a valid file of what came. A frame that was not written does not. */
	bool is_intact = r >= 0 || ((r == -ETIMEDOUT || r == -EPIPE) && packer.plain_bytes <= capture->core_position);
	int end = is_intact && capture->core_position > 0 ? packer_finish(&packer, capture->core_position) : r;
	if (end >= 0)
		end = writer_end(&capture->core, packer.packed_bytes);
	if (end < 0)
		capture->core_position = 0;
	return r < 0 ? r : end;
}

static int move(struct capture *capture)
{
	enum method *method = &capture->decision.method;
	struct sink file = { writer_write, &capture->core };
	if (*method == METHOD_SPLICE)
		stream_enlarge(&capture->input);

	int r = open_core(capture);
	if (r < 0)
		return r;
	if (*method == METHOD_COMPRESS)
		return move_compressed(capture);
	if (*method == METHOD_DIRECT)
		return move_directly(capture, (struct sink){ 0 });
	if (*method == METHOD_COPY)
		return move_through(capture, file);

	r = stream_splice(&capture->input, &capture->core, &capture->core_position);
	if (r != -EINVAL && r != -ENOSYS)
		return r;
	*method = METHOD_COPY;
	return stream_copy(&capture->input, file, &capture->core_position);
}

void capture_move(struct capture *capture)
{
	struct decision *decision = &capture->decision;
	if (decision->keep == KEEP_STACKS && capture->stacks_error == -ENODATA)
		move_through(capture, (struct sink){ 0 });
	if (decision->keep != KEEP_FULL)
		return;

	capture->core_error = move(capture);

	/* A direct read leaves the pipe as it was, so the stream can start over. */
	if (capture->core_error == -EAGAIN) {
		writer_close(&capture->core);
		capture->core_position = 0;
		capture->situation.can_read_directly = false;
		if (decision->method == METHOD_DIRECT) {
			decision->method = decide_fallback(&capture->situation);
			space_claim(&capture->store, decision->needed_bytes, &(struct space){ 0 });
		}
		capture->core_error = move(capture);
	}
}
