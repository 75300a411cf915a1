/*
 * Who crashed: from the kernel's arguments, from /proc once the process is known to be the right one, and from
 * the notes.
 */
#include "handler/facts.h"

#include <signal.h>

#include "base/io.h"
#include "crash/rules.h"
#include "handler/direct_checks.h"
#include "process/last_words.h"

enum proof {
	PROOF_FOUND,
	PROOF_MISSING,
	PROOF_AGAINST
};

static enum proof check_identity(const struct crashed_process *crashed, const struct core_summary *notes,
                                 const struct arguments *arguments)
{
	if (!crashed->is_found)
		return PROOF_AGAINST;

	if (crashed->process.auxv_bytes > 0 && notes->auxv_bytes > 0 && notes->thread_count > 0) {
		if (process_has_identity(&crashed->process, notes->auxv, notes->auxv_bytes, notes->crashed_tid))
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
}

void describe_core(struct record *record, const struct core_facts *core, struct reader *reader)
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
		record->identity = identity_of_core(&record->process, reader);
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

/* As offsets in the kernel's core. */
static struct ranges find_shared_data(const struct core_facts *core, const struct process *process)
{
	struct ranges found = { 0 };
	FOREACH_SEGMENT(segment, core) {
		const struct mapping *mapping = segment_mapping(segment, process);
		if (segment->file_bytes > 0 && mapping && mapping_is_shared(mapping, process->dir_fd))
			ranges_add(&found, (struct range){ .start = segment->offset,
			                                   .end = segment->offset + segment->file_bytes });
	}
	ranges_normalize(&found);
	return found;
}

static int take_headers(void *headers, const void *data, size_t length, uint64_t offset)
{
	memcpy((char *)headers + offset, data, length);
	return 0;
}

/*
 * The kernel has read the process's coredump_filter before the handler starts. So memory is left out here: its segments
 * get a size of 0, as the kernel would have given them, and the intake passes over their bytes. Unless the reader gives
 * all the new headers, nothing changes.
 */
static bool leave_out_shared(struct facts *facts, struct intake *intake)
{
	AUTO(ranges_free) struct ranges shared = find_shared_data(&facts->core, facts->memory);
	if (shared.count == 0 || shared.items[0].start < intake->start_bytes)
		return false;

	struct range notes = facts->core.summary.notes;
	AUTO_FREE char *headers = must(calloc(1, notes.start + 1));
	AUTO(core_facts_free) struct core_facts smaller = CORE_FACTS_NONE;
	struct request request = {
		.job = ASK_LEAVE_OUT,
		.bytes = { .bytes = shared.items, .length = shared.count * sizeof(struct range) },
		.sink = { .write = take_headers, .context = headers },
		.max_output_bytes = notes.start,
		.is_in_order = true,
	};
	if (core_facts_ask(facts->reader, request, &smaller) < 0)
		return false;
	if (smaller.summary.head_status != HEAD_VALID || memcmp(&smaller.summary.notes, &notes, sizeof(notes)) != 0) {
		reader_reject(facts->reader);
		return false;
	}

	intake->error = pwrite_all(intake->start_fd, headers, notes.start, 0);
	if (intake->error < 0)
		intake->start_bytes = 0; /* the headers may be neither the old nor the new */
	SWAP(facts->core, smaller);
	intake_leave_out(intake, &shared);
	facts->description->core_bytes = facts->core.summary.core_bytes;
	return true;
}

/* Only what the default filter would have kept counts as left out. */
static const char *kind_left_out(const struct mapping *mapping, unsigned filter)
{
	bool is_shared_memory = mapping->shared && mapping_is_shared_memory(mapping);
	if (mapping->backing == BACKING_ANONYMOUS && !(filter & DUMP_PRIVATE))
		return "private";
	if (is_shared_memory && !(filter & DUMP_SHARED))
		return "shared";
	if (mapping->backing == BACKING_HUGE_ANONYMOUS && !(filter & DUMP_HUGE_PRIVATE))
		return "huge";
	return NULL;
}

static void note_kind(struct record *record, const char *kind)
{
	FOREACH_N(noted, record->excluded.items, record->excluded.count)
		if (streq(*noted, kind))
			return;
	*APPEND(record->excluded.items, record->excluded.count) = text_copy(kind);
	record->excluded.is_present = true;
}

static void exclude_memory(struct facts *facts, struct intake *intake)
{
	const struct maps *maps = &facts->memory->maps;
	FOREACH_N(mapping, maps->items, maps->count)
		if (kind_left_out(mapping, maps->coredump_filter))
			note_kind(facts->description, kind_left_out(mapping, maps->coredump_filter));

	if (facts->settings.exclude == EXCLUDE_SHARED && leave_out_shared(facts, intake))
		note_kind(facts->description, "shared");
}

void facts_gather(struct facts *ret, const struct config *config, const struct arguments *arguments,
                  struct crashed_process *crashed, struct intake *intake, struct reader *reader)
{
	struct facts facts = { .reader = reader, .core = CORE_FACTS_NONE, .limits = crashed->limits };
	intake_ask_facts(intake, reader, &facts.core);
	crashed_process_await_description(crashed);

	/* A process that may be the right one lends no facts, but its limit of 0 is still obeyed. */
	enum proof proof = check_identity(crashed, &facts.core.summary, arguments);
	if (proof == PROOF_AGAINST)
		facts.limits = limits_from_arguments(arguments);
	if (proof == PROOF_FOUND)
		facts.process = &crashed->process;
	if (proof == PROOF_FOUND && crashed->has_memory && facts.core.summary.has_all_notes)
		facts.memory = facts.process;

	if (proof == PROOF_FOUND || !crashed->is_found)
		facts.description = TAKE(crashed->description, NULL);
	else
		facts.description = describe_arguments(arguments);
	if (facts.core.summary.head_status == HEAD_VALID)
		describe_core(facts.description, &facts.core, reader);
	if (facts.process)
		measure_mapped_file(facts.description, facts.process);
	free(TAKE(facts.description->id, crash_id_make(facts.description, 1)));

	const struct section *rule = rule_find(config, facts.description);
	facts.settings = arguments_apply(arguments, rule_settings(config, facts.description));
	if (rule)
		facts.description->rule = text_copy(rule->name);
	if (facts.memory)
		exclude_memory(&facts, intake);
	if (intake->is_whole)
		facts.memory = NULL;
	*ret = facts;
}

void facts_free(struct facts *facts)
{
	record_free(&facts->description);
	core_facts_free(&facts->core);
}
