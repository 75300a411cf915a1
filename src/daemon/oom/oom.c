/* Reads the two logs, and keeps the account of what has been recorded. */
#include "daemon/oom/oom.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "daemon/oom/kills.h"
#include "process/state.h"
#include "store/records.h"

#define MAX_ENTRY_BYTES (8 * KIB)
/* While the store cannot be written. Further kills are only counted. */
#define MAX_WAITING_KILLS 10000
/* The kernel counts a kill just before it logs it. */
#define LOGGING_DELAY_USEC (100 * MSEC)
#define OOMD_UNIT "systemd-oomd.service"

/*
 * A host's part of the store's file, under its lock. That of the host which wrote first is the file itself, and those
 * of any others that share the store lie in it under "hosts": { "hostname", "boot_id", "sequence": of the next entry of
 * the kernel's log, "oomd_usec": when systemd-oomd's last kill was logged, "accounted": of the kernel's kills in this
 * boot, "unnamed": of all boots, "writing": { "kill", "id" } }
 */
struct account {
	const struct store *store;
	struct lock lock;
	json_t *file, *json;
};

static void account_close(struct account *account)
{
	json_decref(account->file);
	lock_release(&account->lock);
}

/* A store without the file starts from now, so that an upgrade pages nobody. A new boot starts from its beginning. */
static int account_open(struct account *account, const struct oom_watch *watch, const struct store *store)
{
	account->store = store;
	int r = lock_take(&account->lock, store, LOCK_COUNTERS, OOM_FILE, LOCK_TIMEOUT_USEC);
	if (r < 0)
		return r;
	account->file = store_read_state(store, OOM_FILE);
	json_t *json = account->json = oom_own_part(account->file);
	AUTO_FREE char *boot_id = current_boot_id();
	bool is_new = !json_object_get(json, "boot_id");
	if (is_new || !streq(object_text(json, "boot_id"), boot_id)) {
		object_set_text(json, "boot_id", boot_id);
		object_set_number(json, "sequence", is_new ? UNKNOWN : 0);
		object_set_number(json, "oomd_usec", is_new ? clock_monotonic() : 0);
		object_set_number(json, "accounted", is_new ? machine_count_oom_kills() : 0);
		json_object_del(json, "writing");
	}

	/* While the log cannot be read, its kills are counted as unnamed. They must not be recorded later. */
	if (watch->kernel_fd < 0) {
		object_set_number(json, "sequence", UNKNOWN);
	} else if (object_number(json, "sequence", UNKNOWN) == UNKNOWN) {
		object_set_number(json, "sequence", watch->next_sequence);
	}
	return 0;
}

static int account_save(const struct account *account)
{
	AUTO_FREE char *text = must(json_dumps(account->file, JSON_COMPACT));
	return replace_file(account->store->root_fd, OOM_FILE, text, 0644);
}

static void account_add(struct account *account, const char *key, uint64_t count)
{
	object_set_number(account->json, key, object_number(account->json, key, 0) + count);
}

/* The record's ID is noted first. After a kill of the daemon, that tells whether the record was written. */
static int write_record(struct account *account, const struct oom_kill *kill, uint64_t age_usec,
                        const struct settings *settings)
{
	json_t *writing = object_child(account->json, "writing");
	AUTO_FREE char *key = text_format("%" PRIu64 " %" PRIu64, kill->sequence, kill->usec);
	if (streq(object_text(writing, "kill"), key) &&
	    crash_file_exists(account->store, object_text(writing, "id"), FILE_RECORD))
		return 0;

	AUTO_RECORD struct record *record = oom_describe(kill, age_usec, settings->kubelet_logs);
	AUTO(lock_release) struct lock busy = { 0 };
	int r = record_take_id(account->store, record, &busy);
	if (r < 0)
		return r;
	object_set_text(writing, "kill", key);
	object_set_text(writing, "id", record->id);
	r = account_save(account);
	if (r < 0)
		return r;
	return record_save(account->store, record, SAVE_DURABLY);
}

static int record_kill(struct account *account, const struct oom_watch *watch, const struct oom_kill *kill,
                       const struct settings *settings)
{
	bool is_kernels = kill->sequence != UNKNOWN;
	if (is_kernels && kill->sequence < object_number(account->json, "sequence", 0))
		return 0;
	if (!is_kernels && kill->usec <= object_number(account->json, "oomd_usec", 0))
		return 0;

	/* The clock of the kernel's log drifts from ours, so it is asked only about what came before the watch. */
	uint64_t age_usec = 0;
	if (!is_kernels || kill->sequence < watch->started_sequence)
		age_usec = sub_or_zero(clock_monotonic(), kill->usec);
	int r = kill->is_repeat ? 0 : write_record(account, kill, age_usec, settings);
	if (r < 0)
		return r;

	if (is_kernels) {
		object_set_number(account->json, "sequence", kill->sequence + 1);
		account_add(account, "accounted", 1);
	} else {
		object_set_number(account->json, "oomd_usec", kill->usec);
	}
	return 0;
}

static void forget_waiting(struct oom_watch *watch)
{
	FOREACH_N(kill, watch->waiting, watch->waiting_count)
		oom_kill_free(kill);
	free(TAKE(watch->waiting, NULL));
	watch->waiting_count = 0;
}

/* The kernel's log must have been read after all of counted_kills were logged. */
static void record_waiting(struct oom_watch *watch, const struct store *store, const struct settings *settings,
                           uint64_t counted_kills)
{
	AUTO(account_close) struct account account = { 0 };
	int r = account_open(&account, watch, store);
	FOREACH_N(kill, watch->waiting, watch->waiting_count)
		if (r >= 0)
			r = record_kill(&account, watch, kill, settings);
	if (r >= 0) {
		uint64_t unnamed_count = sub_or_zero(counted_kills, object_number(account.json, "accounted", 0));
		account_add(&account, "unnamed", unnamed_count);
		account_add(&account, "accounted", unnamed_count);
		r = account_save(&account);
	}

	if (r >= 0) {
		watch->accounted_count = object_number(account.json, "accounted", 0);
		forget_waiting(watch);
	} else if (r != watch->error && watch->accounted_count != UNKNOWN) {
		log_failure(r, "An OOM kill cannot be recorded in %s yet", store->path);
	}
	watch->error = r;
}

static void add_waiting(struct oom_watch *watch, struct oom_kill kill)
{
	if (watch->waiting_count < MAX_WAITING_KILLS)
		*APPEND(watch->waiting, watch->waiting_count) = kill;
	else
		oom_kill_free(&kill);
}

/* Each read gives one entry. EPIPE says that some were overwritten. */
static void read_kernel(struct oom_watch *watch)
{
	char entry[MAX_ENTRY_BYTES + 1];
	for (ssize_t length;
	     (length = read(watch->kernel_fd, entry, MAX_ENTRY_BYTES)) > 0 || (length < 0 && errno == EPIPE);) {
		struct oom_kill kill;
		entry[MAX(length, 0)] = '\0';
		if (length < 0)
			oom_report_free(&watch->kernel_report);
		else if (oom_take_kernel_entry(&watch->kernel_report, entry, &kill))
			add_waiting(watch, kill);
		if (strchr(entry, ','))
			watch->next_sequence = strtoull(strchr(entry, ',') + 1, NULL, 10) + 1;
	}
}

/* journald itself sets the fields that start with an underscore. */
static void open_journal(struct oom_watch *watch)
{
	if (faccessat(AT_FDCWD, "/run/systemd/units/invocation:" OOMD_UNIT, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
	    sd_journal_open(&watch->journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM) < 0)
		return;
	AUTO_FREE char *boot_id = current_boot_id(), *this_boot = text_format("_BOOT_ID=%s", boot_id ?: "");
	sd_journal_add_match(watch->journal, "_SYSTEMD_UNIT=" OOMD_UNIT, 0);
	sd_journal_add_match(watch->journal, this_boot, 0);
	/* It then follows new files. We do not wait on it, since every line of every service would wake the daemon. */
	sd_journal_get_fd(watch->journal);
}

static void read_oomd(struct oom_watch *watch)
{
	if (!watch->journal)
		open_journal(watch);
	if (!watch->journal)
		return;

	sd_journal_process(watch->journal);
	while (sd_journal_next(watch->journal) > 0) {
		const void *field;
		size_t length;
		uint64_t usec;
		if (sd_journal_get_data(watch->journal, "MESSAGE", &field, &length) < 0 ||
		    sd_journal_get_monotonic_usec(watch->journal, &usec, &(sd_id128_t){ 0 }) < 0)
			continue;
		AUTO_FREE char *text = must(strndup(field, length));
		struct oom_kill kill;
		if (oom_take_oomd_message(&watch->oomd_report, text + strlen("MESSAGE="), &kill)) {
			kill.usec = usec;
			add_waiting(watch, kill);
		}
	}
}

void oom_watch_start(struct oom_watch *watch, int kernel_fd)
{
	*watch = (struct oom_watch){ .kernel_fd = kernel_fd, .accounted_count = UNKNOWN };
	lseek(kernel_fd, 0, SEEK_SET);
	read_kernel(watch);
	watch->started_sequence = watch->next_sequence;
}

void oom_watch_read_kernel(struct oom_watch *watch, const struct store *store, const struct settings *settings)
{
	read_kernel(watch);
	if (!settings->oom_kills)
		forget_waiting(watch);
	if (watch->waiting_count > 0 && watch->error == 0)
		record_waiting(watch, store, settings, 0);
}

bool oom_watch_check(struct oom_watch *watch, const struct store *store, const struct settings *settings)
{
	uint64_t counted_kills = machine_count_oom_kills();
	read_kernel(watch);
	read_oomd(watch);
	if (watch->waiting_count > 0 || watch->accounted_count == UNKNOWN)
		record_waiting(watch, store, settings, 0);
	if (watch->error < 0 || counted_kills <= watch->accounted_count)
		return false;

	clock_sleep(LOGGING_DELAY_USEC);
	read_kernel(watch);
	record_waiting(watch, store, settings, counted_kills);
	return true;
}

void oom_watch_end(struct oom_watch *watch)
{
	sd_journal_close(TAKE(watch->journal, NULL));
	oom_report_free(&watch->kernel_report);
	oom_report_free(&watch->oomd_report);
	forget_waiting(watch);
}
