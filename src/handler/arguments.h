/* What the kernel passes to the handler through core_pattern, or a command in its place. */
#pragma once

#include "config/settings.h"

struct record;

/* A capture that a command has asked for. The process is held by cli/living/living.h, and not by the kernel. */
struct order {
	bool is_snapshot;
	enum keep keep;
	int memory_fd; /* of /proc/PID/mem, which Yama may let only the holder open; or -1 */

	/* Each may be NULL. */
	const struct record *inspection; /* its activities are those of the threads, before they were stopped */
	const char *thread_dump;
	/* It is asked before anything is stored. If it has seen such a stack, the capture ends with -EALREADY. */
	bool (*has_seen)(void *context, uint64_t stack_key);
	void *context;
};

/* Anything that is missing is UNKNOWN. */
struct arguments {
	uint64_t pid, tid, uid, gid, signal, time, core_limit, dumpable, pidfd;
	const char *config_path;   /* NULL for the default */
	const char *listen_path;   /* NULL unless this is to be the listener */
	bool listener_is_busy;     /* set by the listener, for a crash that has waited in vain for its turn */
	pid_t listener_pid;        /* 0 unless the capture is a child of the listener */
	const struct order *order; /* NULL in the handler */
};

/* words ends with NULL. What is empty or not understood is passed over: no argument is worth a core. */
struct arguments arguments_parse(char **words);
/* Whoever orders a capture says what to keep, whatever the config and the process's limit say. */
struct settings arguments_apply(const struct arguments *arguments, struct settings settings);
