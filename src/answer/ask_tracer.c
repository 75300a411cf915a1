/* Makes the tracer's request, and reads its reply. */
#include "answer/ask_tracer.h"

#include "answer/journal.h"
#include "base/child.h"
#include "base/io.h"
#include "base/units.h"
#include "crash/fields.h"
#include "store/corefile/view.h"

#define SLEEP_LIMIT_USEC (60 * SEC)
#define MAX_REPLY_BYTES (4 * MIB)
#define MAX_TEXT_BYTES (2 * KIB)

/* The descriptors are only borrowed. */
struct tracer_request {
	json_t *json;
	int *fds;
	size_t fd_count;
	uint64_t mapped_bytes;
};

static void tracer_request_free(struct tracer_request *request)
{
	json_decref(request->json);
	free(request->fds);
}

static void add_fd(struct tracer_request *request, json_t *object, const char *key, int fd)
{
	if (fd >= 0)
		object_set_number(object, key, *APPEND(request->fds, request->fd_count) = fd);
}

static void add_mapped_fd(struct tracer_request *request, json_t *object, const char *key, int fd)
{
	struct stat file;
	if (fstat(fd, &file) >= 0)
		request->mapped_bytes += file.st_size;
	add_fd(request, object, key, fd);
}

static void add_module(struct tracer_request *request, const struct binary_files *files)
{
	static const char *const keys[] = {
		[DEBUG_FILE] = "debug", [DEBUG_SHARED] = "shared", [DEBUG_PACKAGE] = "package"
	};

	json_t *module = must(json_object());
	object_set_text(module, "path", files->binary->path);
	object_set_number(module, "start", files->binary->memory.start);
	add_mapped_fd(request, module, "fd", files->fd);
	FOREACH_N(file, files->debug_files, files->debug_file_count) {
		if (file->kind == DEBUG_SPLIT)
			add_mapped_fd(request, object_child(module, "splits"), file->asked, file->fd);
		else
			add_mapped_fd(request, module, keys[file->kind], file->fd);
	}
	json_array_append_new(json_object_get(request->json, "modules"), module);
}

static char *send_request(const struct tracer_request *request, json_t **ret_reply)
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
		result = child_run_with_sleep_limit(&options, SLEEP_LIMIT_USEC);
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

char *tracer_run(const struct store *store, const struct record *record, int stacks_fd,
                 const struct crash_symbols *symbols, json_t **ret_reply)
{
	AUTO(tracer_request_free) struct tracer_request request = { .json = json_pack("{s:[]}", "modules") };
	AUTO_FREE char *text = record_format(record, RECORD_FOR_HOOK);
	json_object_set_new(request.json, "record", json_string(text));
	AUTO_CLOSE int core_fd = reopen(stacks_fd, O_RDONLY), report_fd = -1;
	add_mapped_fd(&request, request.json, "core", core_fd);
	request.mapped_bytes *= 2; /* its notes are read too */

	/* The heap is only in the full core. The tracer does without it if it has gone meanwhile. */
	AUTO(corefile_close) struct corefile full = COREFILE_NONE;
	corefile_open_core(&full, store, record);
	add_fd(&request, request.json, "full_core", full.fd);
	json_object_set_new(request.json, "is_compressed", json_boolean(full.compressed));

	if (crash_error_report(record))
		report_fd = open_regular(store->crashes_fd, record->hs_err, O_RDONLY);
	add_fd(&request, request.json, "error_report", report_fd);
	json_object_set_new(request.json, "has_watchdog_run_out", json_boolean(journal_shows_watchdog(record)));
	json_object_set_new(request.json, "may_keep_user", json_boolean(store->is_scratch));

	FOREACH_N(files, symbols->items, symbols->count)
		add_module(&request, files);
	object_set_number(request.json, "mapped_bytes", request.mapped_bytes);
	return send_request(&request, ret_reply);
}

static bool is_signature(const char *text)
{
	return streq(text, hash_label(strtoull(text, NULL, 16)).text);
}

static void cut_text(char *text)
{
	if (text && strlen(text) > MAX_TEXT_BYTES)
		text[MAX_TEXT_BYTES] = '\0';
}

char *tracer_take_answer(struct record *record, const json_t *reply)
{
	AUTO_FREE char *text = text_copy(object_text(reply, "record"));
	AUTO_RECORD struct record *answered = NULL;
	if (record_parse(text, strlen(text), record->id, RECORD_WHOLE, &answered) < 0 || !answered->trace ||
	    (answered->signature && !is_signature(answered->signature)) ||
	    (answered->previous_signature && !is_signature(answered->previous_signature)))
		return text_copy("the tracer gave an answer that cannot be right");

	free(TAKE(answered->trace, text_printable_lines(answered->trace)));
	free(TAKE(answered->overview, text_printable_lines(answered->overview ?: "")));
	cut_text(answered->bare_signature);
	cut_text(answered->cause);
	cut_text(answered->message);
	cut_text(answered->location);
	records_swap_fields(record, answered, FIELD_OF_ANSWER);
	return NULL;
}
