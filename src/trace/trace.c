/*
 * The daemon's side of a trace. libdw parses files of any user's making, so it runs in a program of its own,
 * which holds the descriptors of one crash and nothing else. Its answer is as untrusted as its input.
 */
#include "trace/trace.h"

#include "archive/by_path.h"
#include "base/child.h"
#include "base/io.h"
#include "trace/signature.h"
#include "json/object.h"

#define SLEEP_LIMIT_USEC (60 * SEC)
#define DEBUGINFOD_SLEEP_LIMIT_USEC (10 * MINUTE)
#define MAX_REPLY_BYTES (6 * MIB)
#define MAX_TRACE_BYTES (512 * KIB)

struct request {
	json_t *json;
	int *fds;
	size_t fd_count;
};

static void request_free(struct request *request)
{
	json_decref(request->json);
	FOREACH_N(fd, request->fds, request->fd_count)
		fd_close(fd);
	free(request->fds);
}

static void add_fd(struct request *request, json_t *object, const char *key, int fd)
{
	if (fd >= 0)
		object_set_number(object, key, *APPEND(request->fds, request->fd_count) = fd);
}

static void take_frames(struct record *record, const json_t *frames)
{
	while (record->frames.count > 0)
		free(record->frames.items[--record->frames.count]);
	record->frames.is_present = true;

	size_t i;
	json_t *name;
	json_array_foreach(frames, i, name)
		if (json_is_string(name) && json_string_length(name) < 2 * KIB && i < TRACE_MAX_FRAMES)
			*APPEND(record->frames.items, record->frames.count) = text_copy(json_string_value(name));

	/* Where no frame has a name, the program has to tell one bug from another. */
	AUTO_FREE char *program = text_escape(record_executable(record));
	uint64_t signal_number = known_or(record->signal, 0);
	free(record->signature);
	if (record->frames.count > 0)
		record->signature = signature_make(signal_number, record->frames.items, record->frames.count);
	else
		record->signature = signature_make(signal_number, &program, 1);
}

static void take_reply(struct record *record, const json_t *reply)
{
	AUTO_FREE char *text = must(strndup(object_text(reply, "trace"), MAX_TRACE_BYTES));
	free(TAKE(record->trace, text_printable_lines(text)));
	take_frames(record, json_object_get(reply, "frames"));

	for (size_t i = 0; i < record->binaries.count; i++) {
		struct binary *binary = &record->binaries.items[i];
		const json_t *module = json_array_get(json_object_get(reply, "modules"), i);
		if (*object_text(module, "build_id"))
			text_replace(&binary->build_id, object_text(module, "build_id"));
		package_parse(object_text(module, "package"), &binary->package);
	}
}

/* NULL on success; else what went wrong. */
static char *run_tracer(const struct request *request, uint64_t sleep_limit_usec, json_t **ret_reply)
{
	AUTO_FREE char *program = path_near_program("corecatch-tracer"), *text = must(json_dumps(request->json, 0));
	AUTO_CLOSE int request_fd = child_buffer(text), reply_fd = child_buffer("");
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

char *trace_crash(const struct store *store, struct record *record, const struct corefile *stacks,
                  const struct core_view *view, const struct settings *settings)
{
	AUTO(request_free) struct request request = { .json = json_pack("{s:[]}", "modules") };
	add_fd(&request, request.json, "core", reopen(stacks->fd, O_RDONLY)); /* stacks->fd may be open for writing */
	object_set_text(request.json, "debuginfod", settings->debuginfod_urls);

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
	if (!failure)
		take_reply(record, reply);
	return failure;
}
