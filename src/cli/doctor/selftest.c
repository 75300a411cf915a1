/* Crashes a child through the real kernel path, and follows the crash to its core, its trace and the journal. */
#include "cli/doctor/selftest.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "answer/journal.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/journal.h"
#include "base/text.h"
#include "build.h"
#include "cli/doctor/doctor.h"
#include "config/register.h"
#include "crash/burst.h"
#include "crash/rules.h"
#include "daemon/notify/entries.h"
#include "store/catalog.h"
#include "store/corefile/view.h"
#include "store/retention/evict.h"
#include "store/retention/orphans.h"

#define TIMEOUT_USEC (60 * SEC)
#define MARKED_BYTES (8 * MIB)

struct trial {
	struct diagnosis *diagnosis;
	const struct config *config;
	struct store store;
	uint8_t *marked; /* the child has a copy at the same address */
	pid_t pid;
	uint64_t start_usec;
	struct record *record;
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

/* Reads the record of the child's crash anew, if it is there. */
static void load_record(struct trial *trial)
{
	AUTO_FREE char *id_end = text_format("-" RECORD_SELFTEST_COMM "-%d", trial->pid);
	AUTO_DIR DIR *dir = dir_open(trial->store.crashes_fd, ".");
	for (const char *name; (name = dir_next(dir));) {
		AUTO_FREE char *id = catalog_id_of(name);
		AUTO_RECORD struct record *record = NULL;
		if (!id || !text_ends_with(id, id_end) || record_load(&trial->store, id, RECORD_WHOLE, &record) < 0)
			continue;
		if (known_or(record->received_usec, 0) >= trial->start_usec) {
			record_free(&trial->record);
			trial->record = TAKE(record, NULL);
		}
	}
}

static bool await_record(struct trial *trial, bool (*is_ready)(const struct record *record))
{
	for (uint64_t deadline = clock_deadline(TIMEOUT_USEC); clock_monotonic() < deadline; clock_sleep(50 * MSEC)) {
		load_record(trial);
		if (trial->record && is_ready(trial->record))
			return true;
	}
	return false;
}

static bool is_captured(const struct record *record)
{
	return record->outcome != OUTCOME_CAPTURING;
}

static bool is_announced(const struct record *record)
{
	return record->steps.announce.state == TASK_DONE;
}

static void check_core(struct trial *trial)
{
	if (trial->record->outcome != OUTCOME_COMPLETE) {
		finding_add(trial->diagnosis, "core", STATUS_PROBLEM, NULL, "No whole core was kept. %s",
		            trial->record->reason ?: "");
		return;
	}

	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	AUTO(message_free) struct message found = MESSAGE_NONE;
	struct request request = { .job = ASK_MEMORY,
		                   .numbers = { (uintptr_t)trial->marked, MARKED_BYTES },
		                   .max_reply_bytes = MARKED_BYTES };
	int r = corefile_open_core(&file, &trial->store, trial->record);
	if (r >= 0)
		r = core_view_open(&view, &file);
	if (r >= 0)
		r = reader_ask(view.reader, &request, &found);
	const char *failure = NULL;
	if (r < 0)
		failure = corefile_strerror(r);
	else if (found.header.length != MARKED_BYTES || memcmp(found.bytes, trial->marked, MARKED_BYTES) != 0)
		failure = "the bytes differ";

	if (failure)
		finding_add(trial->diagnosis, "core", STATUS_PROBLEM,
		            "check the child's coredump_filter, and the store's disk",
		            "The core does not hold the child's memory: %s.", failure);
	else
		finding_add(trial->diagnosis, "core", STATUS_OK, NULL,
		            "The core holds the child's memory. It was held for %s (%s).",
		            duration_label(known_or(trial->record->hold_usec, 0)).text, trial->record->method ?: "");
}

static void check_trace(struct trial *trial)
{
	if (daemon_is_running(trial->config) <= 0) {
		AUTO_FREE char *daemon = path_near_program(BIN_TO_LIBEXEC "/corecatchd");
		char *const argv[] = { daemon, "--config", (char *)trial->config->path, "--once", NULL };
		child_run(&(struct child_options){ .argv = argv, .fds = { -1, -1, -1 } }, TIMEOUT_USEC);
		finding_add(trial->diagnosis, "daemon", STATUS_NOTE, NULL,
		            "corecatchd is not running, so it was run once.");
	}

	await_record(trial, is_announced);
	if (strstr(trial->record->trace ?: "", "corecatch_selftest_crash"))
		finding_add(trial->diagnosis, "trace", STATUS_OK, NULL, "The trace names the function that crashed.");
	else
		finding_add(trial->diagnosis, "trace", STATUS_PROBLEM, "journalctl -t corecatch",
		            "No trace names the function that crashed.");
}

static void check_journal(struct trial *trial)
{
	if (!journal_exists()) {
		finding_add(trial->diagnosis, "journal", STATUS_NOTE, NULL,
		            "There is no journal; the handler logs to the kernel's ring buffer.");
		return;
	}
	for (uint64_t deadline = clock_monotonic() + 10 * SEC; clock_monotonic() < deadline; clock_sleep(100 * MSEC))
		if (journal_has_entry(trial->record, MESSAGE_COREDUMP)) {
			finding_add(trial->diagnosis, "journal", STATUS_OK, NULL,
			            "The journal has the entry that coredumpctl reads.");
			return;
		}
	finding_add(trial->diagnosis, "journal", STATUS_PROBLEM, "systemctl status systemd-journald",
	            "The journal has no entry for the crash.");
}

static void clean_up(struct trial *trial)
{
	struct settings settings = rule_settings(trial->config, trial->record);
	burst_give_back(trial->record, &settings, 0);
	int r = crash_remove(&trial->store, trial->record->id);
	if (r < 0)
		finding_add(trial->diagnosis, "clean-up", STATUS_PROBLEM, "corecatch rm", "%s was not removed: %s.",
		            trial->record->id, strerror(-r));
	orphans_remove_from_binaries(&trial->store);
}

static void run(struct trial *trial)
{
	for (size_t i = 0; i < MARKED_BYTES; i++)
		trial->marked[i] = i % 251 + i / 65521;

	trial->start_usec = clock_realtime();
	fflush(stdout);
	trial->pid = fork();
	if (trial->pid == 0)
		corecatch_selftest_crash();
	if (trial->pid < 0 || child_wait(trial->pid, UNLIMITED) < 0 || !await_record(trial, is_captured)) {
		finding_add(trial->diagnosis, "crash", STATUS_PROBLEM, "corecatch doctor; journalctl -t corecatch",
		            "The child's crash left no record in %s.", trial->store.path);
		return;
	}

	finding_add(trial->diagnosis, "crash", STATUS_OK, NULL, "The kernel passed the child's crash to the handler.");
	check_core(trial);
	check_trace(trial);
	check_journal(trial);
	clean_up(trial);
}

void selftest(struct diagnosis *diagnosis, const struct config *config)
{
	if (!pattern_is_registered()) {
		finding_add(diagnosis, "crash", STATUS_PROBLEM, "corecatch doctor",
		            "core_pattern does not lead to corecatch, so nothing was crashed.");
		return;
	}

	AUTO_FREE uint8_t *marked = must(malloc(MARKED_BYTES));
	struct trial trial = { .diagnosis = diagnosis, .config = config, .store = STORE_NONE, .marked = marked };
	int r = store_open(&trial.store, &config->settings, STORE_WRITE);
	if (r < 0) {
		AUTO_FREE char *explanation = store_explain(&config->settings, r);
		finding_add(diagnosis, "store", STATUS_PROBLEM, NULL, "Nothing was crashed: %s.", explanation);
		return;
	}
	run(&trial);
	record_free(&trial.record);
	store_close(&trial.store);
}
