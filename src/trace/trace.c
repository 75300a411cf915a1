/*
 * The daemon's side of a trace. libdw parses files of any user's making, so it runs in a program of its own,
 * which holds the descriptors of one crash and nothing else. Its answer is as untrusted as its input.
 */
#include "trace/trace.h"

#include "archive/adopt.h"
#include "base/child.h"
#include "base/io.h"
#include "base/text.h"
#include "trace/signature.h"

#define TRACE_PATIENCE_USEC (60 * SEC)
#define DEBUGINFOD_PATIENCE_USEC (10 * MINUTE)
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

static void take_reply(json_t *record, const json_t *reply)
{
	AUTO_FREE char *text = must(strndup(object_text(reply, "trace"), MAX_TRACE_BYTES));
	AUTO_FREE char *printable = text_printable_lines(text);
	json_object_set_new(record, "trace", json_string(printable));

	json_t *names = json_array(), *value;
	size_t i;
	json_array_foreach(json_object_get(reply, "frames"), i, value)
		if (json_is_string(value) && json_string_length(value) < 2 * KIB && i < TRACE_MAX_FRAMES)
			json_array_append(names, value);
	json_object_set_new(record, "frames", names);

	/* Where no frame has a name, the program has to tell one bug from another. */
	AUTO_JSON json_t *program = json_pack("[s]", record_program(record));
	object_give_text(record, "signature",
	                 signature_make(object_number(record, "signal", 0), json_array_size(names) ? names : program));

	json_array_foreach(json_object_get(record, "binaries"), i, value) {
		const json_t *facts = json_array_get(json_object_get(reply, "modules"), i);
		if (*object_text(facts, "build_id"))
			object_set_text(value, "build_id", object_text(facts, "build_id"));
		if (json_is_object(json_object_get(facts, "package")))
			json_object_set(value, "package", json_object_get(facts, "package"));
	}
}

static char *run_tracer(const struct request *request, uint64_t patience_usec, json_t **ret_reply)
{
	AUTO_FREE char *program = path_near_program("corecatch-tracer"), *text = must(json_dumps(request->json, 0));
	AUTO_CLOSE int request_fd = child_buffer(text), reply_fd = child_buffer("");
	struct child_options options = {
		(char *[]){ program, NULL }, { request_fd, reply_fd, -1 }, request->fds, request->fd_count
	};

	int result = MIN(request_fd, reply_fd);
	if (result >= 0)
		result = child_run_patiently(&options, patience_usec);
	if (result == 0 && (lseek(reply_fd, 0, SEEK_SET) < 0 || object_read(reply_fd, MAX_REPLY_BYTES, ret_reply) < 0))
		return text_copy("the tracer's answer could not be read");
	if (result == 0)
		return *object_text(*ret_reply, "error") ? must(strndup(object_text(*ret_reply, "error"), 200)) : NULL;

	AUTO_FREE char *how = child_describe(result);
	return text_format("the tracer %s", how);
}

char *trace_crash(const struct store *store, json_t *record, const struct corefile *stacks,
                  const struct core_view *view, const struct settings *settings)
{
	AUTO(request_free) struct request request = { json_pack("{s:[]}", "modules") };
	add_fd(&request, request.json, "core", reopen(stacks->fd)); /* stacks->fd may be open for writing */
	object_set_text(request.json, "debuginfod", settings->debuginfod_urls);

	size_t i;
	json_t *entry;
	json_array_foreach(json_object_get(record, "binaries"), i, entry) {
		json_t *module = must(json_copy(entry));
		add_fd(&request, module, "fd", adopt_open_entry(store, record, view, entry));
		json_array_append_new(json_object_get(request.json, "modules"), module);
	}

	AUTO_JSON json_t *reply = NULL;
	char *failure = run_tracer(&request, settings->debuginfod_urls ? DEBUGINFOD_PATIENCE_USEC : TRACE_PATIENCE_USEC,
	                           &reply);
	if (!failure)
		take_reply(record, reply);
	return failure;
}
