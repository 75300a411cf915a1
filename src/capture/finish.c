/* After the hold: the files are made durable and named, the binaries kept, and last, the record finished. */
#include "archive/binaries.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/sandbox.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/outcome.h"
#include "store/burst.h"
#include "store/counters.h"

#define BINARIES_PATIENCE_USEC MINUTE

static void release(struct capture *capture)
{
	watchdog_release(&capture->watchdog);
	watchdog_stop(&capture->watchdog);
	early_end(&capture->early);
	sandbox_keep_capabilities(CAPABILITY(CAP_DAC_OVERRIDE));

	json_t *record = capture->record;
	object_set_number(record, "hold_usec",
	                  capture->watchdog.released_usec - capture->watchdog.start_usec);
	object_set_flag(record, "released_early", capture->early.released);
	if (capture->early.unshielded)
		object_set_flag(record, "oom_unshielded", true);
	if (capture->settings.release == RELEASE_EARLY && !capture->early.released &&
	    capture->decision.keep == KEEP_FULL)
		object_give_text(record, "not_early",
		                 text_copy(capture->early.refusal ?: "its memory was not read directly"));
}

static bool core_is_worth_keeping(const struct capture *capture)
{
	int error = capture->core_error;
	bool did_not_fit =
		capture->decision.on_trial && (error == -ENOSPC || error == -EFBIG || error == -EDQUOT);
	return capture->core.fd >= 0 && capture->core_position > 0 && !did_not_fit && error != -EOWNERDEAD;
}

static bool seal_core(struct capture *capture)
{
	if (!core_is_worth_keeping(capture))
		return false;

	int r = capture->decision.method == METHOD_COMPRESS
	                ? 0
	                : writer_end(&capture->core, capture->core_position);
	if (r >= 0)
		r = writer_sync(&capture->core);
	if (r < 0) {
		capture->core_error = r;
		capture->core.verdict = VERDICT_WRITE;
		return false;
	}
	if (!capture->has_notes)
		capture_reread_head(capture);
	return true;
}

static void seal_stacks(struct capture *capture)
{
	if (capture->stacks_error < 0)
		return;
	capture->stacks_error = writer_sync(&capture->stacks);
	if (capture->stacks_error < 0)
		unlinkat(capture->store.crashes_fd, capture->stacks.name, 0);
	else
		object_set_text(capture->record, "stacks", capture->stacks.name);
}

static void keep_binaries(struct capture *capture)
{
	const struct maps *maps = &capture->process.maps;
	if (maps->binary_count == 0 ||
	    lock_share(&capture->binaries, &capture->store, LOCK_BINARIES, BINARIES_PATIENCE_USEC) < 0)
		return;

	FOREACH_N(binary, maps->binaries, maps->binary_count) {
		AUTO_CLOSE int fd = binary->fd < 0 ? binary->fd : reopen(binary->fd);
		binaries_keep(&capture->store, capture->record, fd, binary->path, binary->memory);
	}
}

static void publish_core(struct capture *capture)
{
	int r = writer_publish(&capture->core);
	if (r < 0) {
		capture->core_error = r;
		capture->core.verdict = VERDICT_WRITE;
		return;
	}
	object_set_text(capture->record, "core", capture->core.name);
	object_set_text(capture->record, "method", method_names[capture->decision.method]);
	object_set_number(capture->record, "disk_bytes", file_disk_bytes(capture->core.fd, ""));
}

static int save(struct capture *capture)
{
	int r = counters_add(&capture->store, capture->record);
	if (r < 0 && r != -ENOSPC)
		log_failure(r, "This crash is missing from the metrics: %s/counters.json",
		            capture->store.path);

	r = record_save(&capture->store, capture->record, true);
	if (r < 0)
		r = record_save(&capture->store, capture->record, true);

	/* With a first record on disk, the daemon settles the rest. Without any, the files would be orphans.
	 */
	if (r < 0 && !capture->has_record_file) {
		unlinkat(capture->store.crashes_fd, record_file(capture->record, "core") ?: "", 0);
		unlinkat(capture->store.crashes_fd, record_file(capture->record, "stacks") ?: "", 0);
	}
	return r;
}

int capture_finish(struct capture *capture)
{
	release(capture);

	bool has_core = seal_core(capture);
	enum verdict verdict = capture->core.verdict;
	if (!has_core)
		writer_close(&capture->core);
	seal_stacks(capture);
	if (has_core || capture->stacks_error >= 0)
		keep_binaries(capture);
	if (has_core)
		publish_core(capture);
	if (!has_core && capture->took_burst)
		burst_count(&capture->store, capture->record, &capture->settings, clock_realtime(),
		            BURST_RETURN);

	outcome_settle(capture, has_core ? capture->core.verdict : verdict);
	return save(capture);
}
