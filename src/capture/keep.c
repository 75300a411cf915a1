/* What is kept of a crash: its first record, its stacks, and the room for its core. */
#include "archive/stacksfile.h"
#include "base/clock.h"
#include "base/io.h"
#include "capture/capture.h"
#include "capture/survey.h"
#include "retention/evict.h"
#include "store/burst.h"

/* Filesystems show freed space a moment later. */
#define FREEING_PATIENCE_USEC (500 * MSEC)
/* Rivals plan alike and so free the same files, and they may take the room that one has made. */
#define RIVALS_HEADROOM_BYTES (64 * MIB)
#define MOST_EVICTIONS 4

int capture_begin(struct capture *capture)
{
	int r = record_take_id(&capture->store, capture->record, &capture->busy);
	if (r < 0)
		return r;

	struct space space = { 0 };
	space_measure(&capture->store, &space);
	capture->situation.filesystem_bytes = space.total_bytes;
	capture->decision = decide(&capture->settings, &capture->situation);

	/* A failure here may pass, and the last write decides. */
	if (capture->decision.keep != KEEP_RECORD)
		capture->has_record_file = record_save(&capture->store, capture->record, false) >= 0;
	return 0;
}

void capture_stacks_from(struct capture *capture, struct source backing, bool by_offset)
{
	struct core_memory memory = { &capture->head, backing, by_offset };
	AUTO(stacks_free)
	struct stacks stacks = { &capture->head, &capture->notes, core_memory_source(&memory) };

	int r = stacks_store(&capture->stacks, &capture->store, capture->record, &stacks, capture->decision.max_bytes);
	capture->stacks_error = r < 0 ? r : writer_publish(&capture->stacks);
	if (capture->stacks_error < 0)
		writer_close(&capture->stacks);
}

void capture_stacks(struct capture *capture)
{
	if (capture->decision.keep == KEEP_RECORD || !capture->has_notes)
		return;

	if (capture->has_memory)
		capture_stacks_from(capture, (struct source){ memory_read, &capture->process }, false);
	else if (capture->input.is_file)
		capture_stacks_from(capture, input_source(&capture->input), true);
}

static uint64_t file_data_bytes(const struct input *input)
{
	uint64_t bytes = 0;
	for (uint64_t start = 0, end; file_next_data(input->fd, input->file_bytes, &start, &end); start = end)
		bytes += end - start;
	return bytes;
}

static const char *direct_obstacle(const struct capture *capture)
{
	if (!capture->has_memory)
		return "its memory could not be reached through /proc";
	/* The kernel lets the process go once the last byte is in the pipe. */
	if (sub_or_zero(capture->head.core_bytes, capture->input.prefix_bytes) <=
	    (uint64_t)fcntl(capture->input.fd, F_GETPIPE_SZ))
		return "its whole core was in the pipe already";
	return survey_obstacle(&capture->head, &capture->process);
}

static void survey(struct capture *capture)
{
	struct situation *situation = &capture->situation;
	const char *obstacle = direct_obstacle(capture);
	situation->can_read_directly = !obstacle;
	if (obstacle && (capture->has_process || capture->settings.method == METHOD_DIRECT))
		object_set_text(capture->record, "not_direct", obstacle);

	if (capture->has_memory) {
		situation->touched_bytes = survey_estimate(&capture->head, &capture->process);
	} else if (capture->input.is_file) {
		situation->touched_bytes = file_data_bytes(&capture->input);
		situation->touched_is_bound = true;
	}
}

/* Decides for the room that there is just now, and claims it. Says whether the core is sure to fit. */
static bool claim(struct capture *capture)
{
	struct decision *decision = &capture->decision;
	struct situation *situation = &capture->situation;

	/* First as if there were room. Each refusal tells how much there is, and another method may need less. */
	situation->room_bytes = UNLIMITED;
	for (;;) {
		*decision = decide(&capture->settings, situation);
		if (decision->cause != CAUSE_NONE)
			return false;

		struct space space;
		int r = space_claim(&capture->store, decision->needed_bytes, &space);
		if (r != 0) /* on an error, the chunk writer has the last word */
			return true;
		situation->room_bytes = MIN(space.room_bytes, situation->room_bytes - 1);
	}
}

static bool evict(struct capture *capture)
{
	uint64_t short_bytes = space_needed(capture->decision.needed_bytes) - capture->situation.room_bytes + 256 * KIB;
	struct space space = { 0 };
	if (space_measure(&capture->store, &space) >= 0) /* it may be below the floor */
		short_bytes += sub_or_zero(space.floor_bytes + space.claimed_bytes + MIB, space.free_bytes);
	return retention_make_room(&capture->store, capture->config, capture->record, short_bytes,
	                           MIN(space.claimed_bytes, RIVALS_HEADROOM_BYTES));
}

static void evict_and_claim(struct capture *capture)
{
	for (int i = 0; i < MOST_EVICTIONS && capture->decision.cause == CAUSE_NO_ROOM && evict(capture); i++) {
		space_catch_up(&capture->store);
		bool has_rivals = false;
		for (uint64_t end = clock_monotonic() + FREEING_PATIENCE_USEC; clock_monotonic() < end;
		     clock_sleep(10 * MSEC)) {
			if (claim(capture))
				return;
			has_rivals |= space_is_contested(&capture->store);
		}

		/* Without rivals, room that does not show is held by a reader or a snapshot, as more would be. */
		if (claim(capture) || !has_rivals)
			return;
	}
}

void capture_decide(struct capture *capture)
{
	struct situation *situation = &capture->situation;
	if (capture->decision.cause == CAUSE_OPTED_OUT || capture->decision.cause == CAUSE_KEEP)
		return;

	capture->took_burst =
		burst_count(&capture->store, capture->record, &capture->settings, clock_realtime(), BURST_TAKE);
	situation->burst_is_spent = !capture->took_burst;
	if (capture->took_burst)
		survey(capture);
	if (claim(capture) || !capture->took_burst)
		return;

	/* The estimate counts memory that is not dumped. Before anything is given up, count exactly. */
	if (capture->has_memory) {
		situation->touched_bytes = survey_count(&capture->head, &capture->process);
		if (claim(capture))
			return;
	}
	evict_and_claim(capture);
}
