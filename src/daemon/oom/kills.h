/* Reads kills out of the kernel's log, and out of what systemd-oomd logs, and makes their records. */
#pragma once

#include "base/range.h"
#include "crash/record.h"
#include "store/store.h"

enum oom_reason {
	OOM_IN_MACHINE,
	OOM_IN_CGROUP,
	OOM_IN_NODES, /* the NUMA nodes to which it is bound */
	OOM_BY_HAND,  /* with the SysRq key */
	OOM_BY_OOMD_FOR_PRESSURE,
	OOM_BY_OOMD_FOR_SWAP,
};

/* What is not known is UNKNOWN, or NULL. */
struct oom_kill {
	enum oom_reason reason;
	uint64_t sequence; /* of its line in the kernel's log; UNKNOWN for systemd-oomd's */
	uint64_t usec;     /* since the boot */
	uint64_t pid, uid, rss_bytes, limit_bytes;
	uint64_t virtual_kib; /* the size of its address space */
	char *comm, *cgroup;
	char *short_cgroup; /* the one that was short of memory, which may lie above its own */
	bool is_with_group; /* it was not chosen itself */
	bool is_repeat;     /* the kernel has counted and named it once before */
};

/* What the lines before a kill have told of it. */
struct oom_report {
	char *summary, *group;
	struct ranges pids; /* of those that the kernel chose from */
	bool is_open;
	struct oom_kill victim; /* the last that was chosen */
	uint64_t chosen_pid, chosen_kib;
	bool awaits_repeat; /* its group is being killed, and it may be named again */
	uint64_t limit_bytes;
	bool is_at_limit, is_by_hand;
};

/* Takes each entry of /dev/kmsg in turn. True for a kill. */
bool oom_take_kernel_entry(struct oom_report *report, const char *entry, struct oom_kill *ret);
/* The same for each message of systemd-oomd. It leaves the time to the caller. */
bool oom_take_oomd_message(struct oom_report *report, const char *message, struct oom_kill *ret);
void oom_report_free(struct oom_report *report);
void oom_kill_free(struct oom_kill *kill);

/* Its record, without an ID. */
struct record *oom_describe(const struct oom_kill *kill, uint64_t age_usec, const char *kubelet_logs);

/* This machine's part of the store's file of kills, whose fields oom.c describes. */
json_t *oom_own_part(json_t *file);
uint64_t oom_count_unnamed(const struct store *store);
