/* Each text is read by a thread with the user's rights: see as_user.h. */
#include "process/last_words.h"

#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "process/script.h"

#define LONGEST_REPORT_BYTES (512 * KIB)
#define MAX_OPTIONS_BYTES (256 * KIB)
#define ERROR_FILE_OPTION "-XX:ErrorFile="
/* A process's start and a file's times are both rounded down to a tick. */
#define TICK_USEC (20 * MSEC)

struct reading {
	struct file_rights rights;
	char *(*read)(const struct reading *reading);
	int fd, cwd_fd; /* with O_PATH: the file, or else the process's root and its working directory */
	struct text_list paths;
	size_t max_bytes;
	uint64_t since_usec;
	char *text;
};

static void read_now(void *context)
{
	struct reading *reading = context;
	reading->text = reading->read(reading);
}

/* It takes what the request holds. */
static char *read_with_rights(struct reading request)
{
	struct reading *reading = must(malloc(sizeof(*reading)));
	*reading = request;
	if (!run_as_user(request.rights, read_now, reading))
		return NULL;

	char *text = reading->text;
	fd_close(&reading->fd);
	fd_close(&reading->cwd_fd);
	text_list_free(&reading->paths);
	free(reading);
	return text;
}

void text_keep_last_lines(char *text, size_t length, size_t max_bytes)
{
	for (char *nul = text; (nul = memchr(nul, '\0', text + length - nul));)
		*nul = ' ';
	text[length] = '\0';
	if (length <= max_bytes)
		return;

	/* A line that has lost its start goes, unless it is the only one. */
	const char *start = text + length - max_bytes, *line_break = strchr(start - 1, '\n');
	if (line_break && line_break[1])
		start = line_break + 1;
	memmove(text, start, strlen(start) + 1);
}

size_t last_output_reach(uint64_t signal_number, size_t max_bytes)
{
	if (max_bytes > 0 && (signal_number == SIGABRT || signal_number == SIGILL))
		return MAX(max_bytes, LONGEST_REPORT_BYTES);
	return max_bytes;
}

char *last_output_shorten(struct reader *reader, char *text, size_t max_bytes)
{
	if (!text || strlen(text) <= max_bytes)
		return text;
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_LOG_EXCERPT,
		                   .numbers = { max_bytes },
		                   .bytes = span_of_text(text),
		                   .max_reply_bytes = max_bytes };
	if (reader_ask(reader, &request, &reply) == 0)
		SWAP(text, reply.bytes);
	text_keep_last_lines(text, strlen(text), max_bytes);
	return text;
}

static char *read_end(const struct reading *reading)
{
	AUTO_CLOSE int fd = reopen(reading->fd, O_RDONLY | O_NONBLOCK);
	struct stat file;
	if (fd < 0 || fstat(fd, &file) < 0)
		return NULL;

	size_t wanted = MIN((uint64_t)file.st_size, reading->max_bytes + 1);
	AUTO_FREE char *text = must(malloc(wanted + 1));
	ssize_t length = pread_full(fd, text, wanted, file.st_size - wanted);
	if (length <= 0)
		return NULL;
	text_keep_last_lines(text, length, reading->max_bytes);
	return TAKE(text, NULL);
}

/* From what the kernel has cached: no server is asked. */
static bool has_type(int dir_fd, const char *path, mode_t type)
{
	struct statx file;
	return statx(dir_fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) >= 0 &&
	       (file.stx_mode & S_IFMT) == type;
}

bool process_writes_to_socket(const struct process *process)
{
	return has_type(process->dir_fd, "fd/2", S_IFSOCK);
}

char *process_read_last_output(const struct process *process, struct file_rights rights, size_t max_bytes)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, "fd/2", O_PATH, 0);
	if (fd < 0 || !has_type(fd, "", S_IFREG))
		return NULL;
	return read_with_rights((struct reading){
		.rights = rights, .read = read_end, .fd = TAKE(fd, -1), .cwd_fd = -1, .max_bytes = max_bytes });
}

/* An earlier process with the same PID, as in a container, may have left one too. */
static char *read_first_new_file(const struct reading *reading)
{
	FOREACH_N(path, reading->paths.items, reading->paths.count) {
		AUTO_CLOSE int path_fd = open_below(**path == '/' ? reading->fd : reading->cwd_fd, *path);
		struct stat file;
		if (path_fd < 0 || fstat(path_fd, &file) < 0 || !S_ISREG(file.st_mode) ||
		    file.st_uid != reading->rights.uid ||
		    file.st_mtim.tv_sec * SEC + file.st_mtim.tv_nsec / 1000 + TICK_USEC < reading->since_usec)
			continue;

		AUTO_CLOSE int fd = reopen(path_fd, O_RDONLY | O_NONBLOCK);
		char *text = NULL;
		if (fd >= 0 && read_text(fd, reading->max_bytes, &text) >= 0)
			return text;
	}
	return NULL;
}

/* file is cmdline or environ. In the option's value, %p stands for the PID. */
static void add_chosen_path(struct text_list *paths, const struct process *process, const char *file, const char *ends,
                            uint64_t inner_pid)
{
	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text_at(process->dir_fd, file, MAX_OPTIONS_BYTES, &bytes);
	const char *option = NULL;
	if (length > 0)
		option = memmem(bytes, length, ERROR_FILE_OPTION, strlen(ERROR_FILE_OPTION));
	if (!option)
		return;

	option += strlen(ERROR_FILE_OPTION);
	AUTO_FREE char *path = must(strndup(option, MIN(strcspn(option, ends), (size_t)PATH_MAX)));
	const char *mark = strstr(path, "%p");
	if (mark)
		text_list_add(paths, "%.*s%" PRIu64 "%s", (int)(mark - path), path, inner_pid, mark + 2);
	else
		text_list_add(paths, "%s", path);
}

char *process_read_error_report(const struct process *process, struct file_rights rights, uint64_t inner_pid)
{
	struct reading reading = {
		.rights = rights,
		.read = read_first_new_file,
		.fd = open_at(process->dir_fd, "root", O_PATH, 0),
		.cwd_fd = open_at(process->dir_fd, "cwd", O_PATH, 0),
		.max_bytes = ERROR_REPORT_MAX_BYTES,
		.since_usec = process_start_usec(process),
	};
	add_chosen_path(&reading.paths, process, "cmdline", "", inner_pid);
	add_chosen_path(&reading.paths, process, "environ", " ", inner_pid); /* as in JAVA_TOOL_OPTIONS */
	text_list_add(&reading.paths, "hs_err_pid%" PRIu64 ".log", inner_pid);
	text_list_add(&reading.paths, "/tmp/hs_err_pid%" PRIu64 ".log", inner_pid);
	return read_with_rights(reading);
}

static char *read_script_id(const struct reading *reading)
{
	AUTO_CLOSE int path_fd = open_below(reading->fd, reading->paths.items[0]);
	if (!has_type(path_fd, "", S_IFREG))
		return NULL;
	AUTO_CLOSE int fd = reopen(path_fd, O_RDONLY | O_NONBLOCK);
	return script_identify(fd, reading->since_usec + TICK_USEC);
}

char *process_read_script_id(const struct process *process, struct file_rights rights, const char *path)
{
	struct reading reading = {
		.rights = rights,
		.read = read_script_id,
		.fd = open_at(process->dir_fd, "root", O_PATH, 0),
		.cwd_fd = -1,
		.since_usec = process_start_usec(process),
	};
	text_list_add(&reading.paths, "%s", path);
	return read_with_rights(reading);
}

static char *read_name(const struct reading *reading)
{
	return read_line_at(AT_FDCWD, reading->paths.items[0]);
}

char *process_read_name_as(struct file_rights rights, uint64_t pid)
{
	struct reading reading = { .rights = rights, .read = read_name, .fd = -1, .cwd_fd = -1 };
	text_list_add(&reading.paths, "/proc/%" PRIu64 "/comm", pid);
	return read_with_rights(reading);
}
