/*
 * Who crashed: from the kernel's arguments, from /proc once the process is known to be the right one, and from
 * the notes.
 */
#include "capture/facts.h"

#include "answer/cause.h"
#include "base/io.h"
#include "plan/rules.h"

/* gdb writes the notes last. They are waited for only while such a core arrives briskly. */
#define LATE_NOTES_TIMEOUT_USEC (300 * MSEC)
/* Of notes past the limit, the start still tells who crashed. */
#define FIRST_NOTES_BYTES (64 * KIB)

/* Says whether it got all of them. */
static bool read_notes(struct core_notes *notes, const struct core_head *head, struct intake *intake)
{
	if (intake_can_seek(intake))
		return core_notes_read(notes, head, intake_source(intake)) >= 0;

	bool has_all;
	if (head->notes.start <= head->data_offset) {
		has_all = head->notes.start <= CORE_MAX_HEAD_BYTES &&
		          core_notes_are_within_limit(head, intake_source(intake)) &&
		          intake_read_start(intake, head->notes.end, UNLIMITED);
		if (!has_all && head->notes.start <= CORE_MAX_HEAD_BYTES)
			intake_read_start(intake, head->notes.start + FIRST_NOTES_BYTES, UNLIMITED);
	} else {
		has_all = head->notes.end <= CORE_MAX_HEAD_BYTES &&
		          intake_read_start(intake, head->notes.end, LATE_NOTES_TIMEOUT_USEC);
	}

	struct range arrived = { .start = head->notes.start, .end = MIN(head->notes.end, intake->start_bytes) };
	if (range_bytes(arrived) > 0)
		core_notes_parse(notes, head, intake->start + arrived.start, range_bytes(arrived));
	return has_all;
}

enum proof {
	PROOF_FOUND,
	PROOF_MISSING,
	PROOF_AGAINST
};

static enum proof check_identity(const struct candidate *candidate, const struct core_notes *notes,
                                 const struct arguments *arguments)
{
	if (!candidate->is_found)
		return PROOF_AGAINST;

	if (candidate->process.auxv_bytes > 0 && notes->auxv && notes->thread_count > 0) {
		if (process_has_identity(&candidate->process, notes->auxv, notes->auxv_bytes, notes->threads[0].tid))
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
static void describe_signal(struct record *record, const struct core_notes *notes, bool is_live)
{
	record->fault_address = notes->fault_address;
	if (notes->has_signal_code)
		record->signal_code = notes->signal_code;
	if (notes->sender_uid != UNKNOWN && notes->sender_pid != notes->pid) {
		record->sender.uid = notes->sender_uid;
		record->sender.pid = notes->sender_pid ?: UNKNOWN;
	}
	if (is_live && record->sender.pid != UNKNOWN && !record->sender.comm) {
		AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", record->sender.pid);
		record->sender.comm = read_line_at(AT_FDCWD, path);
	}

	struct cause_hints hints = { .signal_code = record->signal_code, .system_call = notes->system_call };
	free(TAKE(record->cause, cause_describe(record, hints)));
}

void describe_core(struct record *record, const struct core_head *head, const struct core_notes *notes)
{
	record->core_bytes = head->core_bytes;
	text_replace(&record->architecture, head->architecture->name);
	if (!notes->raw)
		return;

	record->pid = known_or(record->pid, notes->pid);
	record->uid = known_or(record->uid, notes->uid);
	record->gid = known_or(record->gid, notes->gid);
	record->signal = known_or(record->signal, notes->signal);
	/* Only a process that was found under /proc has an uptime. */
	describe_signal(record, notes, record->state.uptime_usec != UNKNOWN && record->process.inner_pid == UNKNOWN);
	record->state.threads = known_or(record->state.threads, notes->thread_count ?: UNKNOWN);

	AUTO_FREE char *arguments = text_copy(notes->arguments);
	fill_text(&record->process.comm, notes->comm);
	fill_text(&record->process.cmdline, text_trim(arguments));
	const struct core_file *exe = core_notes_find_file(notes, core_notes_auxv(notes, AT_ENTRY));
	if (exe) {
		AUTO_FREE char *path = must(strndup(exe->path, PATH_MAX));
		fill_text(&record->process.exe, path_strip_deleted(path));
	}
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
	facts->module_proofs = modules_prove(facts->modules, facts->process, core_notes_auxv(&facts->notes, AT_ENTRY));
	if (candidate->has_memory && facts->has_all_notes)
		facts->memory = facts->process;
	facts->permit = &candidate->permit;
	facts->is_service = candidate->role == HOLD_NONE;
}

void facts_gather(struct facts *ret, const struct config *config, const struct arguments *arguments,
                  const struct candidate *candidate, struct intake *intake)
{
	struct facts facts = { .limits = candidate->limits, .listener_is_busy = arguments->listener_is_busy };
	facts.head_status = core_head_read(&facts.head, intake_source(intake));
	if (facts.head_status == HEAD_VALID)
		facts.has_all_notes = read_notes(&facts.notes, &facts.head, intake) && !facts.head.too_many_segments;

	/* A process that may be the right one lends no facts, but its limit of 0 is still obeyed. */
	enum proof proof = check_identity(candidate, &facts.notes, arguments);
	if (proof == PROOF_AGAINST)
		facts.limits = limits_from_arguments(arguments);
	if (proof == PROOF_FOUND)
		take_process(&facts, candidate);

	if (proof == PROOF_FOUND || !candidate->is_found)
		facts.description = record_copy(candidate->description);
	else
		facts.description = describe_arguments(arguments);
	if (facts.head_status == HEAD_VALID)
		describe_core(facts.description, &facts.head, &facts.notes);

	const struct section *rule = rule_find(config, facts.description);
	facts.settings = config_settings(config, rule);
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
	core_notes_free(&facts->notes);
	core_head_free(&facts->head);
}
