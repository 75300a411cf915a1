/*
 * An OOM kill is a SIGKILL, so no handler runs. The daemon learns of it from the kernel's log, or from the journal for
 * systemd-oomd, and writes a record, which then takes the same steps as a crash's. No user can write to either source.
 *
 * Both are read from the boot's start. A file in the store says how far they have been recorded, so that each kill is
 * recorded once. The kernel also counts its kills, and what its log lacks of that count is counted as unnamed.
 */
#pragma once

#include <systemd/sd-journal.h>

#include "daemon/oom/kills.h"
#include "store/store.h"

struct oom_watch {
	int kernel_fd; /* the caller's, of /dev/kmsg; or -errno */
	sd_journal *journal;
	struct oom_report kernel_report, oomd_report;
	uint64_t next_sequence;

	struct oom_kill *waiting; /* read, and not yet recorded */
	size_t waiting_count;
	uint64_t accounted_count;  /* of the kernel's kills; UNKNOWN until the store's file has been read */
	uint64_t started_sequence; /* the entries before this one are older than the watch */
	int error;
};

void oom_watch_start(struct oom_watch *watch, int kernel_fd);
/* Once the kernel's log can be read. */
void oom_watch_read_kernel(struct oom_watch *watch, const struct store *store, const struct settings *settings);
/* Now and then, for all the rest. True if it has counted an unnamed kill. */
bool oom_watch_check(struct oom_watch *watch, const struct store *store, const struct settings *settings);
void oom_watch_end(struct oom_watch *watch);
