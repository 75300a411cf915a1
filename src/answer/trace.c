/*
 * A trace takes turns. The first shows which binaries the stacks run through, and which .dwo files they need. Only
 * those are then fetched, and the crash is traced again.
 */
#include "answer/trace.h"

#include "answer/ask_tracer.h"
#include "answer/bug_memory.h"
#include "answer/logs.h"
#include "answer/package.h"
#include "answer/symbols/downloads.h"
#include "base/clock.h"
#include "base/log.h"
#include "crash/fields.h"
#include "process/last_words.h"
#include "process/program.h"
#include "store/by_path.h"
#include "store/corefile/view.h"
#include "store/writer.h"

/* A download may name a file from dwz, or split files, and with them the stacks may lead to further binaries. */
#define MAX_TURNS 4
#define MAX_MISSING_SYMBOLS 16
#define MAX_CODE_IDS 12
#define FIRST_RETRY_USEC (5 * SEC)
#define LONGEST_RETRY_USEC (6 * HOUR)

/* What one run of the tracer has had, and given. */
struct turn {
	struct crash_symbols symbols;
	json_t *reply;
};

static void turn_free(struct turn *turn)
{
	symbols_close(&turn->symbols);
	json_decref(TAKE(turn->reply, NULL));
}

/* Says whether one of them is new. */
static bool take_split_files(struct binary *binary, json_t *paths)
{
	size_t known_count = binary->split_files.count;
	FOREACH_N(known, binary->split_files.items, known_count)
		json_object_del(paths, *known);

	const char *path;
	json_t *value;
	json_object_foreach(paths, path, value)
		if (binary->split_files.count < SPLIT_FILES_MAX && strlen(path) < PATH_MAX)
			*APPEND(binary->split_files.items, binary->split_files.count) = text_copy(path);
	return binary->split_files.count > known_count;
}

static bool take_modules(struct record *record, const json_t *reply)
{
	bool wants_more = false;
	for (size_t i = 0; i < record->binaries.count; i++) {
		struct binary *binary = &record->binaries.items[i];
		const json_t *module = json_array_get(json_object_get(reply, "modules"), i);
		if (*object_text(module, "build_id"))
			text_replace(&binary->build_id, object_text(module, "build_id"));
		package_take(json_object_get(module, "package"), &binary->package);
		wants_more |= take_split_files(binary, json_object_get(module, "splits"));
	}
	return wants_more;
}

static bool module_has_flag(const struct turn *turn, const struct binary_files *files, const char *flag)
{
	const json_t *module = json_array_get(json_object_get(turn->reply, "modules"), files - turn->symbols.items);
	return json_is_true(json_object_get(module, flag));
}

/* Says whether any has arrived. */
static bool download_lacking(struct downloads *downloads, const struct turn *turn)
{
	bool has_new = false;
	FOREACH_N(files, turn->symbols.items, turn->symbols.count)
		if (files->lacking_id && module_has_flag(turn, files, "is_in_stack"))
			has_new |= download(downloads, files->lacking_id);
	return has_new;
}

/* The record may have kept an earlier answer, from when the debug file was there. */
static bool lacks_name(const struct record *record, const struct binary *binary)
{
	FOREACH_N(frame, record->stack.items, record->stack.count)
		if (streq(frame->module, binary->path) && !frame->function)
			return true;
	return false;
}

/* The C library lacks a few names on nearly every machine, and those never make an answer. */
static void take_missing_symbols(struct record *record, const struct turn *turn)
{
	TEXTS_CLEAR(record->missing_symbols);
	FOREACH_N(files, turn->symbols.items, turn->symbols.count) {
		const char *id = files->lacking_id ?: files->facts.build_id;
		struct binary *binary = &record->binaries.items[files - turn->symbols.items];
		if (!binary->build_id && *files->facts.build_id)
			binary->build_id = text_copy(files->facts.build_id);
		if (*id && (files->lacking_id || files->fd < 0) && module_has_flag(turn, files, "lacks_names") &&
		    lacks_name(record, binary) && record->missing_symbols.count < MAX_MISSING_SYMBOLS)
			*APPEND(record->missing_symbols.items, record->missing_symbols.count) = text_copy(id);
	}
}

/* While a server fails, the daemon asks again, each time after twice the delay. */
static void plan_retry(struct record *record, const char *error)
{
	struct task *task = &record->steps.symbols;
	text_replace(&record->symbols_error, error);
	task->next_usec = UNKNOWN;
	if (task->state != TASK_NEW)
		task->state = TASK_DONE;
	if (!error)
		return;
	task->state = TASK_PENDING;
	task->attempts = known_or(task->attempts, 0) + 1;
	task->next_usec = clock_realtime() + MIN(FIRST_RETRY_USEC << MIN(task->attempts - 1, 20U), LONGEST_RETRY_USEC);
}

/* The executable, or what ld.so was given. NULL if the record lists neither. */
static const struct binary *find_main_binary(const struct record *record)
{
	const struct binary *found = NULL;
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (streq(binary->path, record_program(record)) || (!found && streq(binary->path, record->process.exe)))
			found = binary;
	return found;
}

static void take_build(const struct store *store, struct record *record)
{
	const struct binary *binary = find_main_binary(record);
	if (!binary)
		return;
	text_replace(&record->build_id, binary->build_id);
	if (binary->package.name || binary->package.version) {
		text_replace(&record->package, binary->package.name);
		text_replace(&record->version, binary->package.version);
	}
	if (!record->package && !record->version)
		package_ask_manager(store, record, binary);
}

static void add_code_id(struct record *record, const char *id)
{
	bool is_new = id && !streq(id, record_build_id(record));
	FOREACH_N(known, record->code_ids.items, record->code_ids.count)
		is_new &= !streq(*known, id);
	if (is_new && record->code_ids.count < MAX_CODE_IDS)
		*APPEND(record->code_ids.items, record->code_ids.count) = text_copy(id);
}

/*
 * A script's file counts only if it was there when the process started. In a container its path means nothing, and
 * only the frame's line can show that the file has changed.
 */
static char *identify_script_of(const struct record *record, const struct stored_frame *frame)
{
	if (!frame->file || streq(frame->file, record->identity.program))
		return NULL;
	if (record->cgroup.container_id || record_is_imported(record))
		return text_copy(hash_label(hash_text(frame->file) ^ frame->line).text);
	AUTO_CLOSE int fd = open_as_crashed_user(record, frame->file);
	uint64_t started_usec = sub_or_zero(known_or(record->received_usec, 0), known_or(record->state.uptime_usec, 0));
	return script_identify(fd, started_usec + START_TICK_USEC);
}

/* A launcher that no deploy changes must not hide that the code at fault has changed. A retrace only adds to them. */
static void take_code_ids(struct record *record)
{
	FOREACH_N(frame, record->stack.items, record->stack.count) {
		AUTO_FREE char *script_id = NULL;
		if (frame->in_signature && !frame->module)
			script_id = identify_script_of(record, frame);
		add_code_id(record, script_id);
		FOREACH_N(binary, record->binaries.items, record->binaries.count)
			if (frame->in_signature && streq(binary->path, frame->module))
				add_code_id(record, binary->build_id);
	}
}

/* The handler has done this if it saw the process. A container's paths mean nothing here. */
static void take_script_id(struct record *record)
{
	if (record->script_id || record->state.uptime_usec != UNKNOWN || record_is_imported(record) ||
	    !program_is_script(record->identity.program, record->process.exe))
		return;
	AUTO_CLOSE int fd = open_as_crashed_user(record, record->identity.program);
	record->script_id = script_identify(fd, known_or(record->received_usec, 0));
}

/* writable is the same store, or NULL, and then nothing is downloaded. */
static char *trace_stacks(const struct store *store, struct store *writable, struct record *record,
                          const struct corefile *stacks, const struct core_view *view, const struct settings *settings)
{
	/* The logs are searched by the handler's own entry, so they say nothing of what no handler here has caught. */
	if (!record->last_output && !record_is_imported(record) && record->kind == KIND_CRASH && !store->is_scratch)
		record->last_output = logs_find_last_output(record, settings);
	/* Only the journal tells who wrote each line. */
	if (record->last_output && (!record->stderr_is_socket || record->pod.container))
		record->last_output_shared = true;
	take_script_id(record);

	AUTO(search_close) struct symbol_search search = search_new(store, record, settings);
	AUTO(downloads_close)
	struct downloads downloads = { .store = writable, .settings = settings, .search = &search };
	AUTO(turn_free) struct turn turn = { 0 };
	bool has_more = true;
	for (int count = 0; has_more && count < MAX_TURNS; count++) {
		turn_free(&turn);
		symbols_open(&turn.symbols, &search, view);
		char *failure = text_copy_or_null(search.packer.failure)
		                        ?: tracer_run(store, record, stacks->fd, &turn.symbols, &turn.reply);
		if (failure)
			return failure;
		has_more = take_modules(record, turn.reply);
		if (writable && settings->debuginfod_urls)
			has_more |= download_lacking(&downloads, &turn);
	}

	if (writable)
		plan_retry(record, downloads.error);
	char *failure = tracer_take_answer(record, turn.reply);
	if (failure)
		return failure;
	if (settings->last_output_bytes == 0)
		text_replace(&record->message, NULL);
	take_missing_symbols(record, &turn);
	take_build(store, record);
	take_code_ids(record);
	return NULL;
}

bool crash_can_be_traced(const struct record *record)
{
	return crash_stacks(record) || (crash_core(record) && record_has_known_core(record));
}

/* Without a store to write to, or room in it, stacks in memory still give a trace. */
static int open_or_make_stacks(const struct store *store, struct store *writable, struct record *record,
                               const struct settings *settings, struct corefile *ret)
{
	if (crash_stacks(record))
		return corefile_open_stacks(ret, store, record);

	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open_core(&core, store, record);
	if (r >= 0)
		r = core_view_open(&view, &core);
	if (r < 0)
		return r;

	if (view.facts.architecture->has_no_traces)
		return -EPROTONOSUPPORT;

	r = core_view_stacks(&view, STACKS_OF_CORE, ret);
	if (r == -ENODATA && core.size_bytes >= view.facts.summary.core_bytes)
		return CORE_LACKS_STACKS;
	if (r < 0 || !writable)
		return r;
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	if (crash_write_stacks(&writer, writable, record, ret->fd, UNLIMITED, settings->compress) == 0 &&
	    writer_sync(&writer) == 0 && writer_publish(&writer) == 0)
		text_replace(&record->stacks, writer.name);
	return 0;
}

/* writable is the same store, or NULL. */
static char *trace(const struct store *store, struct store *writable, struct record *record,
                   const struct settings *settings, bool *ret_is_final)
{
	AUTO(corefile_close) struct corefile stacks = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = open_or_make_stacks(store, writable, record, settings, &stacks);
	if (r >= 0)
		r = core_view_open(&view, &stacks);
	if (r == -EPROTONOSUPPORT || (r >= 0 && view.facts.architecture->has_no_traces)) {
		*ret_is_final = true;
		return text_copy("this architecture is not supported");
	}
	if (r < 0) {
		*ret_is_final = r == -EBADMSG || r == -ENOEXEC || r == -ENODATA || r == -E2BIG || r == -ENOENT ||
		                r == CORE_LACKS_STACKS;
		return text_copy(corefile_strerror(r));
	}

	if (!record->binaries.is_present && writable)
		binaries_keep_by_path(writable, record, &view);
	else if (!record->binaries.is_present)
		binaries_list_by_path(record, &view);
	if (view.reader->failure)
		return text_copy(view.reader->failure);
	return trace_stacks(store, writable, record, &stacks, &view, settings);
}

char *trace_stored_crash(struct store *store, struct record *record, const struct settings *settings,
                         bool *ret_is_final)
{
	assert(store);
	return trace(store, store, record, settings, ret_is_final);
}

int trace_save(const struct store *store, const struct record *record)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, record->id);
	enum crash_file stacks = crash_file_of(record->id, crash_stacks(record));
	if (r == -ENOENT && stacks != FILE_NONE)
		crash_file_remove(store, record->id, stacks);
	if (r < 0)
		return r;

	struct record *stored = edit.record;
	AUTO_RECORD struct record *traced = record_copy(record);
	if (stacks != FILE_NONE && crash_file_exists(store, record->id, stacks) && !stored->stacks)
		SWAP(stored->stacks, traced->stacks);
	AUTO_FREE char *old_key = bug_key_of(stored);
	records_swap_fields(stored, traced, FIELD_OF_ANSWER | FIELD_OF_TRACE);
	SWAP(stored->steps.trace, traced->steps.trace);
	SWAP(stored->steps.retrace, traced->steps.retrace);
	SWAP(stored->steps.symbols, traced->steps.symbols);
	r = bug_follow(store, stored, old_key);
	if (r < 0)
		log_failure(r, "The bug of %s is remembered under its old signature", stored->id);
	if (!crash_has_data(stored))
		record_forget_values(stored);
	if (stored->trace && stored->steps.trace.state == TASK_FAILED) {
		stored->steps.trace.state = TASK_DONE;
		text_replace(&stored->steps.trace.error, NULL);
	}
	return edit_save(&edit);
}

char *trace_without_saving(const struct store *store, struct record *record, const struct settings *settings)
{
	return trace(store, NULL, record, settings, &(bool){ false });
}
