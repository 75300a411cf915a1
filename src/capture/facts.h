/* The second step: all that is known of a crash before anything of it is kept. */
#pragma once

#include "capture/identify.h"
#include "elfcore/notes.h"

struct facts {
	enum head_status head_status;
	struct core_head head;
	struct core_notes notes;
	bool has_all_notes; /* and all segments, so that a stacks core can be made */

	/* Each is NULL unless the candidate is proved to be the process of this core. */
	const struct process *process;
	const struct process *memory; /* the same, if its memory can be read too */
	const struct modules *modules;
	struct module_proof *module_proofs;
	const char *error_report; /* NULL unless it is a JVM that wrote one */
	const struct permit *permit;
	bool is_service;

	struct core_limits limits;
	bool listener_is_busy;
	struct record *description;
	const char *rule; /* its name, or NULL */
	struct settings settings;
};

/* Reads the core's headers and notes. The facts point into the candidate and the intake. */
void facts_gather(struct facts *ret, const struct config *config, const struct arguments *arguments,
                  const struct candidate *candidate, struct intake *intake);
void facts_free(struct facts *facts);

/* Adds what a core tells, where the record does not know better. */
void describe_core(struct record *record, const struct core_head *head, const struct core_notes *notes);
