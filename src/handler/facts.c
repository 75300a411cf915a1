/*
 * Who crashed: from the kernel's arguments, from /proc once the process is known to be the right one, and from
 * the notes.
 */
#include "handler/facts.h"

#include <signal.h>

#include "answer/cause.h"
#include "base/io.h"
#include "crash/rules.h"
#include "handler/opening.h"
#include "process/last_words.h"

enum proof {
	PROOF_FOUND,
	PROOF_MISSING,
	PROOF_AGAINST
};

static enum proof check_identity(const struct candidate *candidate, const struct core_summary *notes,
                                 const struct arguments *arguments)
{
	if (!candidate->is_found)
		return PROOF_AGAINST;

	if (candidate->process.auxv_bytes > 0 && notes->auxv_bytes > 0 && notes->thread_count > 0) {
		if (process_has_identity(&candidate->process, notes->auxv, notes->auxv_bytes, notes->crashed_tid))
			return PROOF_FOUND;
		return PROOF_AGAINST;
	}
	if (arguments->pidfd != UNKNOWN)
		return PROOF_FOUND;
	return PROOF_MISSING;
}

static void fill_text(char **text, const char *value)
{
	if (is_empty(*text) && *value)
		text_replace(text, value);
}

/* is_live says that the notes' PIDs are of this machine, as it is now. */
static void describe_signal(struct record *record, const struct core_summary *notes, bool is_live)
{
	record->fault_address = notes->fault_address;
	if (notes->signal_code != NO_SIGNAL_CODE)
		record->signal_code = notes->signal_code;
	if (notes->sender_uid != UNKNOWN && notes->sender_pid != notes->pid) {
		record->sender.uid = notes->sender_uid;
		record->sender.pid = notes->sender_pid ?: UNKNOWN;
	}
	/* The reader names the sender, so it must learn no name that the crashed user could not. */
	if (is_live && record->sender.pid != UNKNOWN && !record->sender.comm)
		record->sender.comm = process_read_name_as(
			(struct file_rights){ .uid = record->uid, .gid = record->gid }, record->sender.pid);

	struct cause_hints hints = { .signal_code = record->signal_code, .system_call = notes->system_call };
	free(TAKE(record->cause, cause_describe(record, hints)));
}

void describe_core(struct record *record, const struct core_facts *core)
{
	const struct core_summary *notes = &core->summary;
	record->core_bytes = notes->core_bytes;
	text_replace(&record->architecture, core->architecture->name);
	if (!notes->has_notes)
		return;

	record->pid = known_or(record->pid, notes->pid);
	record->uid = known_or(record->uid, notes->uid);
	record->gid = known_or(record->gid, notes->gid);
	if (record->kind == KIND_CRASH)
		record->signal = known_or(record->signal, notes->signal);
	/* Only a process that was found under /proc has an uptime. */
	describe_signal(record, notes, record->state.uptime_usec != UNKNOWN && record->process.inner_pid == UNKNOWN);
	record->state.threads = known_or(record->state.threads, notes->thread_count ?: UNKNOWN);

	AUTO_FREE char *arguments = text_copy(notes->arguments);
	fill_text(&record->process.comm, notes->comm);
	fill_text(&record->process.cmdline, text_trim(arguments));
	AUTO_FREE char *exe = text_copy(notes->exe);
	fill_text(&record->process.exe, path_strip_deleted(exe));
	if (!record->identity.program && !record->identity.service)
		record->identity = identity_of_core(&record->process);
}

static void take_process(struct facts *facts, const struct candidate *candidate)
{
	facts->process = &candidate->process;
	if (!candidate->has_maps)
		return;

	facts->modules = &candidate->modules;
	facts->error_report = candidate->error_report;
	facts->module_proofs = modules_prove(facts->modules, facts->process, facts->core.summary.entry_address);
	if (candidate->has_memory && facts->core.summary.has_all_notes)
		facts->memory = facts->process;
	facts->permit = &candidate->permit;
	facts->is_service = candidate->role == HOLD_NONE;
}

/* By the time of the trace, the file may have grown again. */
static void measure_mapped_file(struct record *record, const struct process *process)
{
	const struct mapping *mapping = maps_find(&process->maps, record->fault_address);
	if (record->signal != SIGBUS || !mapping)
		return;
	struct statx file;
	AUTO_FREE char *link = mapping_link(mapping);
	if (statx(process->dir_fd, link, AT_STATX_DONT_SYNC, STATX_SIZE, &file) >= 0)
		record->mapped_file_bytes = file.stx_size;
}

void facts_gather(struct facts *ret, const struct config *config, const struct arguments *arguments,
                  struct candidate *candidate, struct intake *intake, struct reader *reader)
{
	struct facts facts = { .reader = reader,
		               .core = CORE_FACTS_NONE,
		               .limits = candidate->limits,
		               .listener_is_busy = arguments->listener_is_busy };
	opening_read(reader, intake, &facts.core);
	candidate_await_description(candidate);

	/* A process that may be the right one lends no facts, but its limit of 0 is still obeyed. */
	enum proof proof = check_identity(candidate, &facts.core.summary, arguments);
	if (proof == PROOF_AGAINST)
		facts.limits = limits_from_arguments(arguments);
	if (proof == PROOF_FOUND)
		take_process(&facts, candidate);

	if (proof == PROOF_FOUND || !candidate->is_found)
		facts.description = record_copy(candidate->description);
	else
		facts.description = describe_arguments(arguments);
	if (facts.core.summary.head_status == HEAD_VALID)
		describe_core(facts.description, &facts.core);
	if (facts.modules)
		measure_mapped_file(facts.description, facts.process);

	const struct section *rule = rule_find(config, facts.description);
	facts.settings = arguments_apply(arguments, rule_settings(config, facts.description));
	if (rule) {
		facts.rule = rule->name;
		facts.description->rule = text_copy(rule->name);
	}
	*ret = facts;
}

void facts_free(struct facts *facts)
{
	record_free(&facts->description);
	free(facts->module_proofs);
	core_facts_free(&facts->core);
}
