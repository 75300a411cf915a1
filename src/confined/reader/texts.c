/* The jobs that read a command line, a script, a runtime's file or a log. */
#include "base/io.h"
#include "reader/jobs.h"
#include "texts/containers.h"
#include "texts/launch.h"
#include "texts/logs.h"
#include "texts/script.h"

#define MAX_OPTIONS_BYTES (256 * KIB)
#define MAX_SCRIPT_BYTES (64 * KIB)
#define MAX_RUNTIME_FILE_BYTES (4 * MIB)

static struct text_list texts_of(const struct message *request)
{
	return texts_split((struct span){ .bytes = request->bytes, .length = request->header.length });
}

/* Takes a text or NULL. No name or path is longer than this. */
static void reply_with_name(struct reply *reply, char *text)
{
	reply_with_text(reply, text);
	reply->parts[0].length = MIN(reply->parts[0].length, (size_t)PATH_MAX);
}

int job_operand(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(text_list_free) struct text_list arguments = texts_of(request);
	struct operand operand = launch_find_operand(request->header.numbers[0], &arguments);
	reply->numbers[0] = operand.is_path;
	reply->numbers[1] = launch_is_python_worker(&arguments);
	reply_with_name(reply, text_copy_or_null(operand.text));
	return 0;
}

int job_error_file(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text(request->fds[0], MAX_OPTIONS_BYTES, &bytes);
	if (length < 0)
		return length;

	/* In a variable such as JAVA_TOOL_OPTIONS, more options may follow. */
	const char *ends = "";
	if (request->header.numbers[1])
		ends = " ";
	reply_with_name(reply, launch_find_error_file(bytes, length, ends, request->header.numbers[0]));
	return 0;
}

int job_first_folder(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text(request->fds[0], MAX_OPTIONS_BYTES, &bytes);
	const char *folder = NULL;
	for (ssize_t at = 0; at < length && !folder; at += strlen(bytes + at) + 1)
		folder = text_after(bytes + at, "PWD=");
	reply_with_name(reply, text_copy_or_null(folder));
	return 0;
}

int job_container_name(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO_FREE char *text = NULL;
	ssize_t length = read_text(request->fds[0], MAX_RUNTIME_FILE_BYTES, &text);
	if (length < 0)
		return length;
	reply_with_name(reply, container_find_name(text, request->bytes));
	return 0;
}

int job_script_ends_with(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(text_list_free) struct text_list texts = texts_of(request);
	struct text_list names = { .items = texts.items, .count = request->header.numbers[0] };
	struct text_list arguments = { .items = texts.items + names.count, .count = texts.count - names.count };

	AUTO_FREE char *script = text_copy_or_null(launch_find_shell_code(&arguments));
	if (!script)
		read_text(request->fds[0], MAX_SCRIPT_BYTES + 1, &script);
	reply->numbers[0] = script && strlen(script) <= MAX_SCRIPT_BYTES && script_ends_with(script, &names);
	return 0;
}

int job_report_is_of(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	reply->numbers[0] = error_report_is_of(request->bytes, request->header.numbers[0]);
	return 0;
}

int job_pod_log(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	reply_with_text(reply, pod_log_extract(request->bytes, request->header.numbers[0]));
	return 0;
}

int job_log_excerpt(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	reply_with_text(reply, log_excerpt(request->bytes, request->header.numbers[0]));
	return 0;
}
