/*
 * A trace takes turns. The first shows which binaries the stacks run through, and which .dwo files they need. Only
 * those are then fetched, and the crash is traced again.
 */
#include "answer/trace.h"

#include "answer/answer.h"
#include "answer/logs.h"
#include "answer/names.h"
#include "answer/package.h"
#include "answer/symbols/downloads.h"
#include "answer/tracer.h"
#include "base/clock.h"
#include "process/last_words.h"
#include "process/program.h"

/* A download may name a file from dwz, or split files, and with them the stacks may lead to further binaries. */
#define MAX_TURNS 4
#define MAX_MISSING_SYMBOLS 16
#define FIRST_RETRY_USEC (5 * SEC)
#define LONGEST_RETRY_USEC (6 * HOUR)

/* What one run of the tracer has had, and given. */
struct turn {
	struct crash_symbols symbols;
	json_t *reply;
	struct tracing tracing;
};

static void turn_free(struct turn *turn)
{
	symbols_close(&turn->symbols);
	json_decref(TAKE(turn->reply, NULL));
	tracing_free(&turn->tracing);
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

/* The first frame of the binary; with unnamed_only, that has no name. NULL if there is none. */
static const struct stack_frame *find_frame(const struct stack *stack, const struct binary *binary, bool unnamed_only)
{
	FOREACH_N(frame, stack->native.items, stack->native.count)
		if (streq(frame->module, binary->path) && !(unnamed_only && frame->function))
			return frame;
	return NULL;
}

/* Says whether any has arrived. */
static bool download_lacking(struct downloads *downloads, const struct turn *turn)
{
	bool has_new = false;
	FOREACH_N(files, turn->symbols.items, turn->symbols.count)
		FOREACH_N(stack, turn->tracing.stacks, turn->tracing.stack_count)
			if (files->lacking_id && find_frame(stack, files->binary, false))
				has_new |= download(downloads, files->lacking_id);
	return has_new;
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
		if (*id && turn->tracing.stack_count > 0 && (files->lacking_id || files->fd < 0) &&
		    !module_is_runtime(binary->path) && find_frame(turn->tracing.stacks, binary, true) &&
		    record->missing_symbols.count < MAX_MISSING_SYMBOLS)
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

static void take_build(const struct store *store, struct record *record, const struct tracing *tracing)
{
	const struct binary *binary = find_main_binary(record);
	if (!binary)
		return;
	text_replace(&record->build_id, binary->build_id);
	text_replace(&record->package, binary->package.name ?: tracing->package);
	text_replace(&record->version, binary->package.version ?: tracing->version);
	if (!record->package && !record->version)
		package_ask_manager(store, record, binary);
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

char *trace_crash(const struct store *store, struct store *writable, struct record *record,
                  const struct corefile *stacks, const struct core_view *view, const struct settings *settings)
{
	/* The logs are searched by the handler's own entry, so they say nothing of what no handler here has caught. */
	if (!record->last_output && !record_is_imported(record) && record->kind == KIND_CRASH && !store->is_scratch)
		record->last_output = logs_find_last_output(record, settings);
	record->last_output_shared = answer_output_is_shared(record);
	take_script_id(record);

	AUTO(shelf_close) struct shelf shelf = shelf_new(store, record, settings);
	AUTO(downloads_close) struct downloads downloads = { .store = writable, .settings = settings, .shelf = &shelf };
	AUTO(turn_free) struct turn turn = { 0 };
	bool has_more = true;
	for (int count = 0; has_more && count < MAX_TURNS; count++) {
		turn_free(&turn);
		symbols_open(&turn.symbols, &shelf, view);
		char *failure = text_copy_or_null(shelf.packer.failure)
		                        ?: tracer_run(store, record, stacks->fd, &turn.symbols, &turn.reply);
		if (failure)
			return failure;
		tracing_from_json(&turn.tracing, turn.reply);
		has_more = take_modules(record, turn.reply);
		if (writable && settings->debuginfod_urls)
			has_more |= download_lacking(&downloads, &turn);
	}

	if (writable)
		plan_retry(record, downloads.error);
	if (answer_take(record, &turn.tracing, settings, view->facts.summary.system_call))
		take_missing_symbols(record, &turn);
	take_build(store, record, &turn.tracing);
	return NULL;
}
