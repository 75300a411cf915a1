/* One capture: its state, and its steps, which the handler takes in this order. */
#pragma once

#include "capture/decide.h"
#include "capture/early.h"
#include "config/config.h"
#include "store/record.h"
#include "store/writer.h"

/* What the kernel passes. Anything missing is UNKNOWN. */
struct arguments {
	uint64_t pid, tid, uid, gid, signal, time, core_limit, dumpable, pidfd;
};

struct capture {
	const struct config *config;
	struct arguments arguments;
	struct settings settings;
	const char *rule;
	json_t *record;

	struct watchdog watchdog;
	struct input input;
	struct process process;
	bool has_process, has_memory;
	struct early early;

	struct core_head head;
	struct core_notes notes;
	int head_error; /* 0 if head is valid */
	bool has_notes; /* all of them */

	struct store store;
	struct lock busy, binaries;
	struct situation situation;
	struct decision decision;
	bool took_burst, has_record_file;

	struct writer stacks, core;
	int stacks_error;
	int core_error;         /* what ended the core, or kept it from starting */
	uint64_t core_position; /* how much of it is right */
};

/* facts.c: who crashed. */
void capture_open_process(struct capture *capture);
void capture_confine(struct capture *capture);
void capture_read_head(struct capture *capture);
/* For a core whose headers or notes could not be read as it came. */
void capture_reread_head(struct capture *capture);

/* keep.c: while the process is held. */
int capture_begin(struct capture *capture);
void capture_stacks(struct capture *capture);
void capture_decide(struct capture *capture);
void capture_stacks_from(struct capture *capture, struct source backing, bool by_offset);

/* move.c */
void capture_move(struct capture *capture);

/* finish.c: lets the process go, and then does all that can wait. Fails only if no record could be saved. */
int capture_finish(struct capture *capture);

void capture_init(struct capture *capture, const struct config *config, struct arguments arguments,
                  uint64_t start_usec);
void capture_free(struct capture *capture);
