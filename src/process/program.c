/* The program of a process. An interpreter's arguments are read by confined/texts/launch.c. */
#include "process/program.h"

#include <limits.h>

#include "base/io.h"
#include "process/interpreters.h"
#include "process/last_words.h"

/* The process may have changed its folder since. If the file cannot be found, the path stays as it was given. */
static char *complete_path(const struct launch *launch, struct reader *reader, const char *path)
{
	while (text_after(path, "./") && path[2] != '/')
		path += strlen("./");
	if (*path == '/' || !launch->process)
		return text_copy(path);
	return process_find_started_file(launch->process, reader, path) ?: text_copy(path);
}

static char *find_executed_path(const struct launch *launch, struct reader *reader)
{
	/* What is run through a descriptor, or through /proc/self/exe, has no path of its own. */
	const char *path = launch->executed;
	if (is_empty(path) || text_after(path, "/proc/") || text_after(path, "/dev/fd/"))
		return text_copy_or_null(launch->exe);

	/* The process may have changed its folder since, so the kernel's path is the better one if it will do. */
	if (*path != '/' && launch->exe && streq(path_basename(path), path_basename(launch->exe)))
		return text_copy(launch->exe);
	AUTO_FREE char *whole = complete_path(launch, reader, path);
	if (*whole != '/' && launch->exe)
		return text_copy(launch->exe);
	return TAKE(whole, NULL);
}

char *program_find(const struct launch *launch, struct reader *reader, bool *ret_is_worker)
{
	*ret_is_worker = false;
	enum interpreter interpreter = interpreter_of(launch->executed) ?: interpreter_of(launch->exe);
	if (interpreter == INTERPRETER_NONE)
		return find_executed_path(launch, reader);

	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_OPERAND, .numbers = { interpreter }, .texts = &launch->arguments, .max_reply_bytes = PATH_MAX
	};
	if (reader_ask(reader, &request, &reply) != 0)
		return find_executed_path(launch, reader);

	*ret_is_worker = reply.header.numbers[1];
	bool is_path = reply.header.numbers[0];
	if (!*reply.bytes)
		return find_executed_path(launch, reader);
	if (is_path)
		return complete_path(launch, reader, reply.bytes);
	return text_copy(reply.bytes);
}
