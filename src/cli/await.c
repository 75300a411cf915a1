/* What makes up for a handler that is still at work, and for a daemon that is behind or not running. */
#include "cli/await.h"

#include "answer/trace.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/terminal.h"
#include "crash/rules.h"
#include "store/corefile/remains.h"

#define LOOK_EVERY_USEC (10 * MSEC)
/* Listing the locks holds up whoever takes one, so that is done less often. */
#define CHECK_HANDLER_EVERY_USEC (250 * MSEC)

static void show_progress(const struct store *store, const struct record *record, struct progress progress)
{
	uint64_t written_bytes = 0;
	for (enum crash_file file = FILE_CORE; file <= FILE_COMPRESSED_CORE; file++) {
		AUTO_FREE char *name = crash_file_name(record->id, file), *partial = partial_name(name);
		written_bytes += file_disk_bytes(store->crashes_fd, name) + file_disk_bytes(store->crashes_fd, partial);
	}
	/* Untouched memory is in the core's size, but is never written. */
	uint64_t expected_bytes = known_or(MIN(record->state.rss_bytes, record->core_bytes), 0);
	progress_report(progress, written_bytes, MAX(MAX(expected_bytes, written_bytes), 1U));
}

int await_capture(const struct command *command, struct record **record)
{
	const struct store *store = &command->store;
	if (command->values[OPTION_NO_WAIT])
		return 0;

	struct progress_bar bar;
	struct progress progress = progress_bar_start(&bar, "Waiting for the capture");
	uint64_t next_check_usec = clock_deadline(CHECK_HANDLER_EVERY_USEC);
	bool has_handler = true;
	int r = 0;
	while (r >= 0 && has_handler && (*record)->outcome == OUTCOME_CAPTURING) {
		if (interrupts_pending()) {
			r = -EINTR;
			break;
		}
		show_progress(store, *record, progress);
		clock_sleep(LOOK_EVERY_USEC);
		/* This comes before the record is read, since a handler saves that before it gives up its lock. */
		if (clock_monotonic() >= next_check_usec) {
			has_handler = lock_is_held_by_anyone(LOCK_BUSY, (*record)->id);
			next_check_usec = clock_deadline(CHECK_HANDLER_EVERY_USEC);
		}

		AUTO_RECORD struct record *newer = NULL;
		r = record_load(store, (*record)->id, RECORD_WHOLE, &newer);
		if (r >= 0)
			SWAP(*record, newer);
	}
	progress_bar_end(&bar);

	if (r >= 0 && (*record)->outcome == OUTCOME_CAPTURING)
		take_remains(store, *record);
	return r;
}

void complete_answer(const struct command *command, struct record *record)
{
	bool lacks_trace = !record->trace && task_is_open(record, &record->steps.trace);
	bool is_wanted = lacks_trace && !command->values[OPTION_NO_WAIT];
	if (is_wanted && crash_can_be_traced(record)) {
		struct settings settings = rule_settings(&command->config, record);
		AUTO_FREE char *failure = trace_without_saving(&command->store, record, &settings);
		if (failure)
			log_line(LOG_WARNING, "corecatch: %s could not be traced: %s", record->id, failure);
	}
}
