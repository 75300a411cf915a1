/*
 * The daemon's side of a trace. libdw parses files of any user's making, so it runs in a program of its own,
 * which holds the descriptors of one crash and nothing else. Its answer is as untrusted as its input.
 */
#include "answer/trace.h"

#include "answer/answer.h"
#include "answer/logs.h"
#include "answer/package.h"
#include "base/child.h"
#include "base/io.h"
#include "base/json.h"
#include "binaries/by_path.h"
#include "corefile/stored.h"

#define SLEEP_LIMIT_USEC (60 * SEC)
#define DEBUGINFOD_SLEEP_LIMIT_USEC (10 * MINUTE)
#define MAX_REPLY_BYTES (8 * MIB)

struct tracer_request {
	json_t *json;
	int *fds;
	size_t fd_count;
};

static void tracer_request_free(struct tracer_request *request)
{
	json_decref(request->json);
	FOREACH_N(fd, request->fds, request->fd_count)
		fd_close(fd);
	free(request->fds);
}

static void add_fd(struct tracer_request *request, json_t *object, const char *key, int fd)
{
	if (fd >= 0)
		object_set_number(object, key, *APPEND(request->fds, request->fd_count) = fd);
}

static void take_modules(struct record *record, const json_t *reply)
{
	for (size_t i = 0; i < record->binaries.count; i++) {
		struct binary *binary = &record->binaries.items[i];
		const json_t *module = json_array_get(json_object_get(reply, "modules"), i);
		if (*object_text(module, "build_id"))
			text_replace(&binary->build_id, object_text(module, "build_id"));
		package_take(json_object_get(module, "package"), &binary->package);
	}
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

/* The heap is only in the full core. The tracer does without it if it has gone meanwhile. */
static void add_full_core(struct tracer_request *request, const struct store *store, const struct record *record)
{
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	if (corefile_open_core(&core, store, record) < 0)
		return;
	add_fd(request, request->json, "full_core", TAKE(core.fd, -1));
	json_object_set_new(request->json, "is_compressed", json_boolean(core.compressed));
}

static void add_last_words(struct tracer_request *request, const struct store *store, struct record *record,
                           const struct settings *settings)
{
	/* This machine's logs say nothing of a crash from elsewhere. */
	if (!record->last_output && !record_is_imported(record))
		record->last_output = logs_find_last_output(record, settings);
	record->last_output_shared = answer_output_is_shared(record);
	json_object_set_new(request->json, "output_is_own", json_boolean(!record->last_output_shared));
	if (record->last_output)
		add_fd(request, request->json, "output", child_buffer(record->last_output));
	if (crash_error_report(record))
		add_fd(request, request->json, "error_report",
		       open_regular(store->crashes_fd, record->hs_err, O_RDONLY));
}

/* NULL on success; else what went wrong. */
static char *run_tracer(const struct tracer_request *request, uint64_t sleep_limit_usec, json_t **ret_reply)
{
	AUTO_FREE char *text = must(json_dumps(request->json, 0));
	AUTO_CLOSE int request_fd = child_buffer(text), reply_fd = child_buffer("");
	AUTO_FREE char *program = path_of_own_program("corecatch-tracer");
	struct child_options options = {
		.argv = (char *[]){ program, NULL },
		.fds = { request_fd, reply_fd, -1 },
		.keep_fds = request->fds,
		.keep_count = request->fd_count,
	};

	int result = MIN(request_fd, reply_fd);
	if (result >= 0)
		result = child_run_with_sleep_limit(&options, sleep_limit_usec);
	if (result != 0) {
		AUTO_FREE char *how = child_describe(result);
		return text_format("the tracer %s", how);
	}

	if (lseek(reply_fd, 0, SEEK_SET) < 0 || object_read(reply_fd, MAX_REPLY_BYTES, ret_reply) < 0)
		return text_copy("the tracer's answer could not be read");
	if (*object_text(*ret_reply, "error"))
		return must(strndup(object_text(*ret_reply, "error"), 200));
	return NULL;
}

/* A tracer cannot remove its own folder, and root does not enter that. So another tracer is started without a core. */
static void clear_up_downloads(void)
{
	AUTO(tracer_request_free) struct tracer_request request = { .json = must(json_object()) };
	json_object_set_new(request.json, "clear_up", json_true());
	AUTO_JSON json_t *reply = NULL;
	free(run_tracer(&request, SLEEP_LIMIT_USEC, &reply));
}

char *trace_crash(const struct store *store, struct record *record, const struct corefile *stacks,
                  const struct core_view *view, const struct settings *settings)
{
	AUTO(tracer_request_free) struct tracer_request request = { .json = json_pack("{s:[]}", "modules") };
	add_fd(&request, request.json, "core", reopen(stacks->fd, O_RDONLY)); /* stacks->fd may be open for writing */
	add_full_core(&request, store, record);
	add_last_words(&request, store, record, settings);
	object_set_text(request.json, "debuginfod", settings->debuginfod_urls);
	json_object_set_new(request.json, "is_in_container", json_boolean(record->cgroup.container_id));

	raise_open_files_limit();
	FOREACH_N(binary, record->binaries.items, record->binaries.count) {
		json_t *module = must(json_object());
		object_set_text(module, "path", binary->path);
		object_set_number(module, "start", binary->memory.start);
		add_fd(&request, module, "fd", binary_open_or_find(store, record, view, binary));
		json_array_append_new(json_object_get(request.json, "modules"), module);
	}

	uint64_t sleep_limit_usec = SLEEP_LIMIT_USEC;
	if (settings->debuginfod_urls)
		sleep_limit_usec = DEBUGINFOD_SLEEP_LIMIT_USEC;
	AUTO_JSON json_t *reply = NULL;
	char *failure = run_tracer(&request, sleep_limit_usec, &reply);
	if (settings->debuginfod_urls)
		clear_up_downloads();
	if (failure)
		return failure;

	AUTO(tracing_free) struct tracing tracing;
	tracing_from_json(&tracing, reply);
	answer_take(record, &tracing, settings, view->facts.summary.system_call);
	take_modules(record, reply);
	take_build(store, record, &tracing);
	return NULL;
}
