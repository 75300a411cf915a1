/* Makes a crash of an imported core: its record, its binaries and its trace. */
#include <signal.h>

#include "answer/bug_memory.h"
#include "answer/trace.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/import.h"
#include "cli/select.h"
#include "crash/cause.h"
#include "handler/facts.h"

#define MAX_WARNINGS 10

struct twin_search {
	const struct record *record;
	char *id;
};

/* A bundle or systemd's name for a core tells its boot. Other cores are known by their notes. */
static bool is_same_crash(const struct record *a, const struct record *b)
{
	if (a->boot_id && b->boot_id)
		return streq(a->boot_id, b->boot_id) && a->pid == b->pid && a->received_usec == b->received_usec;
	return streq(a->import_hash, b->import_hash);
}

static void note_twin(struct record *stored, void *context)
{
	struct twin_search *search = context;
	if (is_same_crash(stored, search->record))
		text_replace(&search->id, stored->id);
}

/* The ID of this crash if the store has it already. */
static char *find_twin(const struct command *command, const struct record *record)
{
	struct twin_search search = { .record = record };
	crashes_visit(command, note_twin, &search, &(struct catalog_misses){ 0 });
	return search.id;
}

/* A debugger writes the notes last, and notes the signal with which it has stopped the process, or none. */
static bool is_snapshot(const struct core_facts *core)
{
	uint64_t number = known_or(core->summary.signal, 0);
	bool is_by_debugger = core->summary.segment_count > 0 && core->summary.notes.start > core->segments->offset;
	return number == 0 || number == SIGSTOP || number == SIGINT || (number == SIGTRAP && is_by_debugger);
}

static void describe_import(struct import *import, const struct core_view *view)
{
	struct record *record = import->record;
	if (!import->is_bundle) {
		describe_core(record, &view->facts, view->reader);
		cause_set_from_notes(record, view->facts.summary.system_call);
	}
	if (!import->is_bundle && is_snapshot(&view->facts)) {
		record->kind = KIND_SNAPSHOT;
		record->signal = record->sender.pid = record->sender.uid = UNKNOWN;
		record->signal_code = NO_SIGNAL_CODE;
		free(TAKE(record->cause, cause_describe(record, (struct cause_hints){ 0 })));
	}
	record->imported_usec = clock_realtime();
	record->boottime_usec = clock_read(CLOCK_BOOTTIME);
	free(TAKE(record->imported_boot_id, current_boot_id()));
	text_replace(&record->imported_from, import->name);
	text_set(&record->import_hash, "%016" PRIx64, view->facts.summary.notes_hash);
	record->steps.announce.state = TASK_DONE;
}

/* As in a capture, a first record is there before any file has its name, so that the daemon can clear up. */
static int name_core(struct import *import, const struct corefile *core, const struct core_view *view)
{
	struct record *record = import->record;
	record_set_outcome(record, OUTCOME_CAPTURING, NULL);
	int r = record_save(&import->command->store, record, SAVE_DURABLY);
	if (r < 0)
		return r;

	/* A stacks core is smaller than the core that its record tells of. */
	bool is_stacks = view->facts.summary.core_bytes != record->core_bytes;
	free(TAKE(import->writer.name, crash_file_name(record->id, is_stacks ? FILE_STACKS : FILE_CORE)));
	if (is_stacks) {
		record->stacks = text_copy(import->writer.name);
		record_set_outcome(record, OUTCOME_STACKS, "The bundle held only the stacks.");
	} else {
		record->core = text_copy(import->writer.name);
		record->disk_bytes = file_disk_bytes(core->fd, "");
		record_set_outcome(record, OUTCOME_COMPLETE, NULL);
	}
	if (!is_stacks && core->size_bytes < record->core_bytes)
		record_set_outcome(record, OUTCOME_TRUNCATED, "The imported file ends before the core does.");

	r = writer_publish(&import->writer);
	writer_close(&import->writer);
	return r;
}

static void warn_of_binaries(const struct record *record)
{
	size_t count = 0;
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (binary->error && ++count <= MAX_WARNINGS)
			log_line(LOG_WARNING, "corecatch: %s was not kept: %s", binary->path, binary->error);
	if (count > MAX_WARNINGS)
		log_line(LOG_WARNING, "corecatch: %zu more were not kept.", count - MAX_WARNINGS);
}

/* After a failure that may pass, the daemon tries again. A bundle's own answer stays if it knows more. */
static void trace(struct import *import)
{
	struct record *record = import->record;
	bool is_final = false;
	char *failure =
		trace_stored_crash(&import->command->store, record, &import->command->config.settings, &is_final);
	if (!failure) {
		record->steps.trace.state = TASK_DONE;
		return;
	}
	log_line(LOG_WARNING, "corecatch: %s could not be traced: %s", import->name, failure);
	record->steps.trace.error = failure;
	record->steps.trace.attempts = 1;
	if (is_final)
		record->steps.trace.state = TASK_FAILED;
}

static int add_crash(struct import *import, const struct corefile *core, const struct core_view *view)
{
	struct store *store = &import->command->store;
	struct record *record = import->record;
	AUTO(lock_release) struct lock busy = { 0 };
	int r = record_take_id(store, record, &busy);
	if (r < 0)
		return r;

	r = name_core(import, core, view);
	if (r >= 0) {
		if (import->error_report)
			crash_keep_error_report(store, record, import->error_report);
		binaries_keep_given(store, record, view, import->binaries);
		if (view->reader->failure)
			r = READER_FAILED;
	}
	if (r >= 0) {
		warn_of_binaries(record);
		trace(import);
		if (record->kind == KIND_CRASH && bug_remember(store, record) < 0)
			log_line(LOG_WARNING, "corecatch: the bug of %s cannot be remembered.", import->name);
		r = record_save(store, record, SAVE_DURABLY);
	}
	for (enum crash_file file = FILE_CORE; r < 0 && file <= FILE_RECORD; file++)
		crash_file_remove(store, record->id, file);
	return r;
}

int import_core(struct import *import)
{
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open(&core, import->writer.fd, false);
	if (r >= 0)
		r = core_view_open_with_hash(&view, &core);
	if (r == READER_FAILED)
		return fail(EXIT_FAILURE, "%s cannot be imported: %s", import->name, corefile_strerror(r));
	if (*view.facts.summary.system)
		return fail(EXIT_FAILURE, "%s is a core of %s, which is not supported", import->name,
		            view.facts.summary.system);
	if (r < 0 || view.facts.summary.thread_count == 0)
		return fail(EXIT_FAILURE, "%s is damaged: the core's headers and notes cannot be read", import->name);

	const char *exe = import->command->values[OPTION_EXE];
	if (exe && !view.facts.architecture->has_no_traces &&
	    !binary_matches_core(import->binaries.exe_fd, &view, view.facts.summary.entry_address))
		return fail(EXIT_FAILURE, "%s does not match the executable in %s, so nothing was imported", exe,
		            import->name);

	describe_import(import, &view);
	AUTO_FREE char *name = text_printable(import->name), *twin = find_twin(import->command, import->record);
	if (twin) {
		AUTO_FREE char *id = text_printable(twin);
		printf("%s is in the store already, as %s\n", name, id);
		return 0;
	}

	r = add_crash(import, &core, &view);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be imported: %s", import->name, corefile_strerror(r));
	printf("Imported %s as %s\n", name, import->record->id);
	return 0;
}
