/* The start and the end of a capture's state. */
#include "capture/capture.h"

#include "base/clock.h"

void capture_init(struct capture *capture, const struct config *config, struct arguments arguments, uint64_t start_usec)
{
	/* An ID has four digits for the year. */
	bool has_time = arguments.time < UINT64_C(253402300800);
	*capture = (struct capture){
		.config = config,
		.arguments = arguments,
		.settings = config->settings,
		.record = record_new(has_time ? arguments.time * SEC : clock_realtime()),
		.process = PROCESS_NONE,
		.early = EARLY_NONE,
		.store = STORE_NONE,
		.situation = { arguments.core_limit, UNLIMITED, UNKNOWN, UNKNOWN, UNLIMITED },
		.stacks = WRITER_NONE,
		.core = WRITER_NONE,
		.stacks_error = -ENODATA,
	};
	watchdog_start(&capture->watchdog, STDIN_FILENO, start_usec);
	watchdog_set_limits(&capture->watchdog, UNLIMITED, config->settings.max_stall_usec);
	capture->head_error = input_open(&capture->input, STDIN_FILENO, &capture->watchdog);
}

void capture_free(struct capture *capture)
{
	watchdog_stop(&capture->watchdog);
	writer_close(&capture->stacks);
	writer_close(&capture->core);
	early_end(&capture->early);
	process_close(&capture->process);
	core_notes_free(&capture->notes);
	core_head_free(&capture->head);
	input_close(&capture->input);
	store_close(&capture->store);
	json_decref(capture->record);
}
