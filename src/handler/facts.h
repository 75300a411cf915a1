/* The second step: all that is known of a crash before anything of it is kept. */
#pragma once

#include "boundary/core.h"
#include "handler/identify.h"

struct facts {
	struct reader *reader; /* which has the core open */
	struct core_facts core;

	/* Both are NULL unless the crashed process is proved to be the process of this core. */
	const struct process *process;
	const struct process *memory; /* the same, if its memory can be read too */

	struct core_limits limits;
	struct record *description; /* its ID is the one that the store will most likely give it */
	struct settings settings;
};

/* Has the reader read the core's headers and notes. The facts point into the crashed process. */
void facts_gather(struct facts *ret, const struct config *config, const struct arguments *arguments,
                  struct crashed_process *crashed, struct intake *intake, struct reader *reader);
void facts_free(struct facts *facts);

/* Adds what a core tells, where the record does not know better. */
void describe_core(struct record *record, const struct core_facts *core, struct reader *reader);
