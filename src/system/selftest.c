/* Crashes a child through the real kernel path, and follows the crash to its core, its trace and the journal. */
#include "system/selftest.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <systemd/sd-journal.h>

#include "archive/corefile.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/journal.h"
#include "base/text.h"
#include "build.h"
#include "report/entries.h"
#include "retention/evict.h"
#include "retention/sweep.h"
#include "store/burst.h"
#include "store/catalog.h"
#include "system/doctor.h"
#include "system/register.h"

#define PATIENCE_USEC (60 * SEC)
#define MARKED_BYTES (8 * MIB)

struct trial {
	json_t *findings;
	const struct config *config;
	struct store store;
	uint8_t *marked; /* the child has a copy at the same address */
	pid_t pid;
	json_t *record;
};

/* Exported, so that the trace names it even in a stripped program. */
void corecatch_selftest_crash(void) __attribute__((noinline, visibility("default")));
void corecatch_selftest_crash(void)
{
	prctl(PR_SET_NAME, RECORD_SELFTEST_COMM);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	signal(SIGABRT, SIG_DFL);
	abort();
}

/* Waits until the record's file is there, and the condition holds. */
static bool await_record(struct trial *trial, bool (*is_ready)(const json_t *record), uint64_t since_usec)
{
	AUTO_FREE char *suffix = text_format("-" RECORD_SELFTEST_COMM "-%d.json", trial->pid);
	for (uint64_t deadline = clock_monotonic() + PATIENCE_USEC; clock_monotonic() < deadline;
	     clock_sleep(50 * MSEC)) {
		AUTO_DIR DIR *dir = dir_open(trial->store.crashes_fd, ".");
		for (const char *name; (name = dir_next(dir));) {
			AUTO_FREE char *id = text_ends_with(name, suffix) ? catalog_id_of(name) : NULL;
			json_t *record = NULL;
			if (id && record_load(&trial->store, id, RECORD_WHOLE, &record) >= 0 &&
			    object_number(record, "received_usec", 0) >= since_usec)
				json_decref(TAKE(trial->record, record));
			else
				json_decref(record);
		}
		if (trial->record && is_ready(trial->record))
			return true;
	}
	return false;
}

static bool is_captured(const json_t *record)
{
	return record_outcome(record) != OUTCOME_CAPTURING;
}

static bool is_announced(const json_t *record)
{
	return object_is(json_object_get(json_object_get(record, "steps"), "announce"), "state", "done");
}

static void check_core(struct trial *trial)
{
	if (record_outcome(trial->record) != OUTCOME_COMPLETE) {
		finding_add(trial->findings, "core", STATUS_PROBLEM, NULL, "No whole core was kept. %s",
		            object_text(trial->record, "reason"));
		return;
	}

	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	AUTO_FREE uint8_t *found = must(malloc(MARKED_BYTES));
	int r = corefile_open_stored(&file, &trial->store, trial->record, "core");
	if (r >= 0)
		r = core_view_open(&view, &file);
	if (r >= 0)
		r = source_read(view.memory, found, MARKED_BYTES, (uintptr_t)trial->marked);
	if (r < 0 || memcmp(found, trial->marked, MARKED_BYTES) != 0)
		finding_add(trial->findings, "core", STATUS_PROBLEM,
		            "check the child's coredump_filter, and the store's disk",
		            "The core does not hold the child's memory: %s.",
		            r < 0 ? corefile_strerror(r) : "the bytes differ");
	else
		finding_add(trial->findings, "core", STATUS_OK, NULL,
		            "The core holds the child's memory. It was held for %s (%s).",
		            duration_label(object_number(trial->record, "hold_usec", 0)).text,
		            object_text(trial->record, "method"));
}

static void check_trace(struct trial *trial)
{
	if (daemon_is_running(trial->config) <= 0) {
		AUTO_FREE char *daemon = path_near_program(BIN_TO_LIBEXEC "/corecatchd");
		char *const argv[] = { daemon, "--config", (char *)trial->config->path, "--once", NULL };
		child_run(&(struct child_options){ argv, { -1, -1, -1 } }, PATIENCE_USEC);
		finding_add(trial->findings, "daemon", STATUS_NOTE, NULL,
		            "corecatchd is not running, so it was run once.");
	}

	await_record(trial, is_announced, 0);
	if (strstr(object_text(trial->record, "trace"), "corecatch_selftest_crash"))
		finding_add(trial->findings, "trace", STATUS_OK, NULL, "The trace names the function that crashed.");
	else
		finding_add(trial->findings, "trace", STATUS_PROBLEM, "journalctl -t corecatch",
		            "No trace names the function that crashed.");
}

static bool journal_has(const json_t *record)
{
	sd_journal *journal;
	if (sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) < 0)
		return false;
	AUTO_FREE char *match = text_format("CORECATCH_ID=%s", record_id(record));
	bool found = sd_journal_add_match(journal, match, 0) >= 0 &&
	             sd_journal_add_match(journal, "MESSAGE_ID=" MESSAGE_COREDUMP, 0) >= 0 &&
	             sd_journal_next(journal) > 0;
	sd_journal_close(journal);
	return found;
}

static void check_journal(struct trial *trial)
{
	if (!journal_exists()) {
		finding_add(trial->findings, "journal", STATUS_NOTE, NULL,
		            "There is no journal; the handler logs to the kernel's ring buffer.");
		return;
	}
	for (uint64_t deadline = clock_monotonic() + 10 * SEC; clock_monotonic() < deadline; clock_sleep(100 * MSEC))
		if (journal_has(trial->record)) {
			finding_add(trial->findings, "journal", STATUS_OK, NULL,
			            "The journal has the entry that coredumpctl reads.");
			return;
		}
	finding_add(trial->findings, "journal", STATUS_PROBLEM, "systemctl status systemd-journald",
	            "The journal has no entry for the crash.");
}

static void clean_up(struct trial *trial)
{
	struct settings settings = config_settings_for(trial->config, trial->record);
	burst_count(&trial->store, trial->record, &settings, clock_realtime(), BURST_RETURN);
	int r = retention_remove(&trial->store, record_id(trial->record));
	if (r < 0)
		finding_add(trial->findings, "clean-up", STATUS_PROBLEM, "corecatch rm", "%s was not removed: %s.",
		            record_id(trial->record), strerror(-r));
	sweep_binaries(&trial->store);
}

static void run(struct trial *trial)
{
	for (size_t i = 0; i < MARKED_BYTES; i++)
		trial->marked[i] = i % 251 + i / 65521;

	uint64_t start_usec = clock_realtime();
	fflush(stdout);
	trial->pid = fork();
	if (trial->pid == 0)
		corecatch_selftest_crash();
	if (trial->pid < 0 || child_wait(trial->pid, UNLIMITED) < 0 || !await_record(trial, is_captured, start_usec)) {
		finding_add(trial->findings, "crash", STATUS_PROBLEM, "corecatch doctor; journalctl -t corecatch",
		            "The child's crash left no record in %s.", trial->store.path);
		return;
	}

	finding_add(trial->findings, "crash", STATUS_OK, NULL, "The kernel passed the child's crash to the handler.");
	check_core(trial);
	check_trace(trial);
	check_journal(trial);
	clean_up(trial);
}

void selftest(json_t *findings, const struct config *config)
{
	if (!pattern_is_registered()) {
		finding_add(findings, "crash", STATUS_PROBLEM, "corecatch doctor",
		            "core_pattern does not lead to corecatch, so nothing was crashed.");
		return;
	}

	AUTO_FREE uint8_t *marked = must(malloc(MARKED_BYTES));
	struct trial trial = { findings, config, STORE_NONE, marked };
	int r = store_open(&trial.store, &config->settings, STORE_WRITE);
	AUTO_FREE char *explanation = r < 0 ? store_explain(&config->settings, r) : NULL;
	if (explanation)
		finding_add(findings, "store", STATUS_PROBLEM, NULL, "Nothing was crashed: %s.", explanation);
	else
		run(&trial);
	json_decref(trial.record);
	store_close(&trial.store);
}
