/* The first step: the process that the kernel's arguments name. Only the core's notes can prove that it is the one. */
#pragma once

#include "boundary/reader.h"
#include "config/config.h"
#include "crash/record.h"
#include "handler/arguments.h"
#include "handler/intake/intake.h"
#include "handler/release/permit.h"
#include "process/modules.h"

struct candidate {
	bool is_found;
	struct process process;
	struct record *description; /* from the arguments, and from /proc if it was found */
	struct core_limits limits;

	/* The rest is opened only if more than a record may be kept. Yama may deny the memory, but never the maps. */
	bool has_maps, has_memory;
	struct modules modules, debug_files;
	char *error_report;    /* a JVM's hs_err file */
	enum hold_reason role; /* see handler/release/role.h */
	struct permit permit;
	pthread_t names_thread;
	bool is_reading_names;
};

/* It needs all of root's privileges, and reads nothing of the core. */
void identify_process(struct candidate *ret, const struct config *config, const struct arguments *arguments,
                      struct intake *intake, struct reader *reader);
/* Until then the names of its threads may still be added to the description. */
void candidate_await_description(struct candidate *candidate);
void candidate_close(struct candidate *candidate);

/* A record with nothing but what the arguments and the machine tell. */
struct record *describe_arguments(const struct arguments *arguments);
struct core_limits limits_from_arguments(const struct arguments *arguments);
/* How long a reader may take, so that there is time left to store the stream without it. */
uint64_t patience_in_hold(const struct settings *settings);
void limit_reader_in_hold(struct reader *reader, const struct settings *settings);
