/* Each text is read by a child with the user's rights: see as_user.h. */
#include "process/last_words.h"

#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define LONGEST_REPORT_BYTES (512 * KIB)
/* Of a long script only the two ends are read, since a process is held. A jar lists its members' checksums there. */
#define SCRIPT_END_BYTES (64 * KIB)

/* Files that count by when they were written. */
struct search {
	struct text_list paths;
	uint64_t process_start_usec;
};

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

static void give_end(const struct errand *errand)
{
	size_t max_bytes = *(const size_t *)errand->context;
	AUTO_CLOSE int fd = reopen(errand->fds[0], O_RDONLY | O_NONBLOCK);
	struct stat file;
	if (fd < 0 || fstat(fd, &file) < 0)
		return;

	size_t wanted = MIN((uint64_t)file.st_size, max_bytes + 1);
	AUTO_FREE char *text = must(malloc(wanted + 1));
	ssize_t length = pread_full(fd, text, wanted, file.st_size - wanted);
	if (length <= 0)
		return;
	text_keep_last_lines(text, length, max_bytes);
	errand_give(text, -1);
}

char *process_read_last_output(const struct process *process, struct file_rights rights, size_t max_bytes)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, "fd/2", O_PATH, 0);
	if (fd < 0 || !has_type(fd, "", S_IFREG))
		return NULL;
	return errand_run_for_text(
		(struct errand){ .rights = rights, .fds = { fd, -1 }, .work = give_end, .context = &max_bytes });
}

/* The errand has the process's root and its working directory. */
static int open_for_reading(const struct errand *errand, const char *path, struct stat *ret_file)
{
	int dir_fd = errand->fds[1];
	if (*path == '/')
		dir_fd = errand->fds[0];
	AUTO_CLOSE int path_fd = open_below(dir_fd, path);
	if (fstat(path_fd, ret_file) < 0 || !S_ISREG(ret_file->st_mode))
		return -EBADF;
	return reopen(path_fd, O_RDONLY | O_NONBLOCK);
}

/* It frees the paths. */
static char *search_as_user(const struct process *process, struct file_rights rights, struct text_list paths,
                            void (*work)(const struct errand *errand))
{
	AUTO_CLOSE int root_fd = open_at(process->dir_fd, "root", O_PATH, 0);
	AUTO_CLOSE int cwd_fd = open_at(process->dir_fd, "cwd", O_PATH, 0);
	struct search search = { .paths = paths, .process_start_usec = process_start_usec(process) };
	char *text = errand_run_for_text(
		(struct errand){ .rights = rights, .fds = { root_fd, cwd_fd }, .work = work, .context = &search });
	text_list_free(&paths);
	return text;
}

static uint64_t written_usec(const struct stat *file)
{
	return file->st_mtim.tv_sec * SEC + file->st_mtim.tv_nsec / 1000;
}

/* An earlier process with the same PID, as in a container, may have left one too. */
static void give_first_new_file(const struct errand *errand)
{
	const struct search *search = errand->context;
	FOREACH_N(path, search->paths.items, search->paths.count) {
		struct stat file;
		AUTO_CLOSE int fd = open_for_reading(errand, *path, &file);
		AUTO_FREE char *text = NULL;
		if (fd < 0 || file.st_uid != errand->rights.uid ||
		    written_usec(&file) + START_TICK_USEC < search->process_start_usec ||
		    read_text(fd, ERROR_REPORT_MAX_BYTES, &text) < 0)
			continue;
		errand_give(text, -1);
		return;
	}
}

static void add_chosen_path(struct text_list *paths, const struct process *process, const char *file,
                            uint64_t inner_pid, struct reader *reader)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, file, O_RDONLY, 0);
	if (fd < 0)
		return;
	struct request request = { .job = ASK_ERROR_FILE,
		                   .numbers = { inner_pid, streq(file, "environ") },
		                   .file = &fd };
	char *path = reader_ask_for_text(reader, request);
	if (path)
		*APPEND(paths->items, paths->count) = path;
}

char *process_read_error_report(const struct process *process, struct file_rights rights, uint64_t inner_pid,
                                struct reader *reader)
{
	struct text_list paths = { 0 };
	add_chosen_path(&paths, process, "cmdline", inner_pid, reader);
	add_chosen_path(&paths, process, "environ", inner_pid, reader);
	text_list_add(&paths, "hs_err_pid%" PRIu64 ".log", inner_pid);
	text_list_add(&paths, "/tmp/hs_err_pid%" PRIu64 ".log", inner_pid);
	AUTO_FREE char *report = search_as_user(process, rights, paths, give_first_new_file);
	if (!report)
		return NULL;

	struct request request = { .job = ASK_REPORT_IS_OF, .numbers = { inner_pid }, .bytes = span_of_text(report) };
	if (!reader_says_yes(reader, &request))
		return NULL;
	return TAKE(report, NULL);
}

char *script_identify(int fd, uint64_t started_usec)
{
	struct stat file;
	if (fstat(fd, &file) < 0 || written_usec(&file) > started_usec)
		return NULL;

	size_t length = MIN((uint64_t)file.st_size, 2 * SCRIPT_END_BYTES), half = length / 2;
	AUTO_FREE char *ends = must(malloc(length + 1));
	if (pread_exact(fd, ends, half, 0) < 0 ||
	    pread_exact(fd, ends + half, length - half, file.st_size - (length - half)) < 0)
		return NULL;
	return text_format("%016" PRIx64, hash_bytes(HASH_START + file.st_size, ends, length));
}

static void give_script_id(const struct errand *errand)
{
	const struct search *search = errand->context;
	AUTO_CLOSE int fd = open_for_reading(errand, search->paths.items[0], &(struct stat){ 0 });
	AUTO_FREE char *id = script_identify(fd, search->process_start_usec + START_TICK_USEC);
	if (id)
		errand_give(id, -1);
}

char *process_read_script_id(const struct process *process, struct file_rights rights, const char *path)
{
	struct text_list paths = { 0 };
	text_list_add(&paths, "%s", path);
	return search_as_user(process, rights, paths, give_script_id);
}

static void give_first_path(const struct errand *errand)
{
	const struct search *search = errand->context;
	FOREACH_N(path, search->paths.items, search->paths.count) {
		AUTO_CLOSE int fd = open_below(errand->fds[0], *path);
		if (fd >= 0) {
			errand_give(*path, -1);
			return;
		}
	}
}

char *process_find_started_file(const struct process *process, struct reader *reader, const char *path)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, "environ", O_RDONLY, 0);
	AUTO_FREE char *now = read_link_at(process->dir_fd, "cwd"), *first = NULL;
	if (fd >= 0)
		first = reader_ask_for_text(reader, (struct request){ .job = ASK_FIRST_FOLDER, .file = &fd });
	struct text_list paths = { 0 };
	const char *folders[] = { now, first };
	FOREACH(folder, folders)
		if (text_after(*folder ?: "", "/"))
			text_list_add(&paths, "%s/%s", streq(*folder, "/") ? "" : *folder, path);

	struct file_rights rights = { text_field_number(process->status, "Uid:"),
		                      text_field_number(process->status, "Gid:") };
	return search_as_user(process, rights, paths, give_first_path);
}

static void give_line(const struct errand *errand)
{
	AUTO_FREE char *line = read_line_at(AT_FDCWD, errand->context);
	if (line)
		errand_give(line, -1);
}

char *process_read_name_as(struct file_rights rights, uint64_t pid)
{
	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", pid);
	return errand_run_for_text(
		(struct errand){ .rights = rights, .fds = { -1, -1 }, .work = give_line, .context = path });
}
