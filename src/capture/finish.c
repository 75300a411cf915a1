/* After the hold: the files are made durable and named, the binaries kept, and last, the record finished. */
#include "archive/binaries.h"
#include "base/child.h"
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
#define REMOTE_PATIENCE_USEC (10 * SEC)

static void release(struct capture *capture)
{
	watchdog_release(&capture->watchdog);
	watchdog_stop(&capture->watchdog);
	early_end(&capture->early);
	sandbox_keep_capabilities(CAPABILITY(CAP_DAC_OVERRIDE));

	json_t *record = capture->record;
	object_set_number(record, "hold_usec", capture->watchdog.released_usec - capture->watchdog.start_usec);
	object_set_flag(record, "released_early", capture->early.released);
	if (capture->early.unshielded)
		object_set_flag(record, "oom_unshielded", true);
	if (capture->settings.release == RELEASE_EARLY && !capture->early.released &&
	    capture->decision.keep == KEEP_FULL)
		object_give_text(record, "not_early",
		                 text_copy(capture->early.refusal ?: "its memory was not read directly"));
}

/* Before any core has its name: a power loss must not leave one beside an empty record. */
static void sync_first_record(const struct capture *capture)
{
	AUTO_FREE char *name = text_format("%s.json", record_id(capture->record));
	AUTO_CLOSE int fd = open_regular(capture->store.crashes_fd, name, O_RDONLY);
	if (fd >= 0)
		file_sync(fd);
}

static bool core_is_worth_keeping(const struct capture *capture)
{
	int error = capture->core_error;
	bool did_not_fit = capture->decision.on_trial && (error == -ENOSPC || error == -EFBIG || error == -EDQUOT);
	return capture->core.fd >= 0 && capture->core_position > 0 && !did_not_fit && error != -EOWNERDEAD;
}

static bool seal_core(struct capture *capture)
{
	if (!core_is_worth_keeping(capture))
		return false;

	int r = capture->decision.method == METHOD_COMPRESS ? 0 : writer_end(&capture->core, capture->core_position);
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

/* fd holds an O_PATH descriptor, and then one from which a byte could be read. */
static void *probe(void *fd)
{
	char byte;
	int opened = reopen(*(int *)fd);
	int r = opened < 0 ? opened : pread_exact(opened, &byte, 1, 0);
	*(int *)fd = r < 0 ? r : opened;
	return NULL;
}

/* The file's server may be the process that crashed, and still stuck in its dump. A thread finds out. */
static int reopen_remote(int path_fd)
{
	pthread_t thread;
	int *fd = must(malloc(sizeof(*fd)));
	*fd = path_fd;
	struct timespec deadline = { .tv_sec = (clock_realtime() + REMOTE_PATIENCE_USEC) / SEC };
	if (thread_start(&thread, probe, fd) < 0 || pthread_timedjoin_np(thread, NULL, &deadline) != 0)
		return -ETIMEDOUT; /* the thread keeps fd until the handler exits */

	AUTO_FREE int *result = fd;
	return *result;
}

static void keep_binaries(struct capture *capture)
{
	const struct maps *maps = &capture->process.maps;
	if (maps->binary_count == 0 ||
	    lock_share(&capture->binaries, &capture->store, LOCK_BINARIES, BINARIES_PATIENCE_USEC) < 0)
		return;

	bool remote_is_dead = false;
	FOREACH_N(binary, maps->binaries, maps->binary_count) {
		AUTO_CLOSE int fd = binary->is_remote && remote_is_dead ? -ETIMEDOUT : binary->fd;
		if (fd >= 0)
			fd = binary->is_remote ? reopen_remote(fd) : reopen(fd);
		remote_is_dead |= fd == -ETIMEDOUT;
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
	if (r < 0 && !object_flag(capture->record, "uncounted"))
		log_failure(r, "This crash is missing from the metrics: %s/counters.json", capture->store.path);

	/* The outcome and its reason are known only here, so a failure that may pass is worth a second try. */
	r = record_save(&capture->store, capture->record, true);
	if (r < 0)
		r = record_save(&capture->store, capture->record, true);

	/* With a first record on disk, the daemon settles the rest. Without any, the files would be orphans. */
	if (r < 0 && !capture->has_record_file) {
		unlinkat(capture->store.crashes_fd, record_file(capture->record, "core") ?: "", 0);
		unlinkat(capture->store.crashes_fd, record_file(capture->record, "stacks") ?: "", 0);
	}
	return r;
}

int capture_finish(struct capture *capture)
{
	release(capture);
	sync_first_record(capture);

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
		burst_count(&capture->store, capture->record, &capture->settings, clock_realtime(), BURST_RETURN);

	outcome_settle(capture, has_core ? capture->core.verdict : verdict);
	return save(capture);
}
