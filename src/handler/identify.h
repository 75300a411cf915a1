/* The first step: the process that the kernel's arguments name. Only the core's notes can prove that it is the one. */
#pragma once

#include "boundary/reader.h"
#include "config/config.h"
#include "crash/record.h"
#include "handler/arguments.h"
#include "handler/files.h"
#include "handler/intake.h"
#include "handler/release/permit.h"
#include "process/modules.h"

struct crashed_process {
	bool is_found, has_start_entry;
	struct process process;
	struct record *description; /* from the arguments, and from /proc if it was found */
	struct core_limits limits;

	struct settings settings; /* by the rule that fits what /proc shows */

	/* The rest is opened only if more than a record may be kept. Yama may deny the memory, but never the maps. */
	bool has_memory;
	bool is_small; /* its core is best taken whole, before anything is asked of it */
	struct process_files files;
	char *error_report;    /* a JVM's hs_err file */
	enum hold_reason role; /* see release/role.h */
	struct permit permit;
	pthread_t names_thread;
	bool is_reading_names;
};

/* It reads nothing of the core. */
void identify_process(struct crashed_process *ret, const struct config *config, const struct arguments *arguments,
                      struct intake *intake, struct reader *reader);
/* Until then the names of its threads may still be added to the description. */
void crashed_process_await_description(struct crashed_process *crashed);
void crashed_process_close(struct crashed_process *crashed);

/* A record with nothing but what the arguments and the machine tell. */
struct record *describe_arguments(const struct arguments *arguments);
struct core_limits limits_from_arguments(const struct arguments *arguments);
/* Keeps MaxHold and MaxStall. A reader gets less, so that there is time left to store the stream without it. */
void limit_hold(struct intake *intake, struct reader *reader, const struct settings *settings);
