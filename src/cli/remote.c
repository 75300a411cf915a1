/* rclone, for a person who waits. */
#include "cli/remote.h"

#include <ctype.h>
#include <sys/ioctl.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "daemon/upload/rclone.h"

#define LOG_TAIL_BYTES (4 * KIB)

/* Its last line says why it has given up. result is that of child_wait(). */
static int fail_with_log(const struct settings *settings, const char *address, int result, char *log)
{
	if (result == -ENOENT)
		return fail(EXIT_FAILURE, "%s cannot be read without rclone; install it", address);

	rclone_hide_secrets(settings, log);
	const char *line = text_trim(log);
	/* Each entry starts with the date, and may go on over several lines. */
	for (const char *end = strchr(line, '\n'); end; end = strchr(end + 1, '\n'))
		if (isdigit((unsigned char)end[1]))
			line = end + 1;
	AUTO_FREE char *why = text_one_line(line + strspn(line, "0123456789/: ")), *how = child_describe(result);
	return fail(EXIT_FAILURE, "%s cannot be read: rclone %s. %.400s", address, how, why);
}

/* False after Ctrl-C. */
static bool await_input(int fd)
{
	while (!interrupts_pending())
		if (fd_wait(fd, POLLIN, clock_deadline(100 * MSEC)) != -ETIMEDOUT)
			return true;
	return false;
}

/* Gives the end of the log. */
static char *follow_log(int fd, struct remote_progress progress)
{
	char *tail = text_copy(""), buffer[LOG_TAIL_BYTES];
	uint64_t line_count = 0;
	for (ssize_t length; await_input(fd) && (length = read(fd, buffer, sizeof(buffer))) > 0;) {
		FOREACH_N(character, buffer, length)
			line_count += *character == '\n';
		text_set(&tail, "%s%.*s", tail + sub_or_zero(strlen(tail), LOG_TAIL_BYTES), (int)length, buffer);
		if (progress.file_count > 0)
			progress_report(progress.progress, progress.total_bytes / progress.file_count * line_count,
			                progress.total_bytes);
	}
	return tail;
}

int remote_run(const struct settings *settings, const char *const *words, int output_fd,
               struct remote_progress progress)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(EXIT_FAILURE, "rclone cannot be started: %m");
	AUTO_CLOSE int log_fd = ends[0];
	int result = rclone_start(settings, words, (int[]){ -1, output_fd, ends[1] });
	close(ends[1]);

	AUTO_FREE char *log = follow_log(log_fd, progress);
	if (result >= 0 && interrupts_pending()) {
		child_wait(result, 0);
		return EXIT_FAILURE;
	}
	if (result >= 0)
		result = child_wait(result, UNLIMITED);
	if (result != 0)
		return fail_with_log(settings, words[1], result, log);
	return 0;
}

bool download_has_failed(struct download *download, int fd)
{
	/* While it still holds its end of the pipe, it is not at fault. */
	if (download->rclone < 0 || fd_wait(fd, POLLHUP, clock_deadline(100 * MSEC)) < 0)
		return false;
	int result = child_wait(TAKE(download->rclone, -1), UNLIMITED);
	if (result == 0)
		return false;
	AUTO_FREE char *log = child_buffer_text(download->errors_fd, 64 * KIB);
	fail_with_log(download->settings, download->address, result, log);
	return true;
}

int download_start(struct download *download, const struct settings *settings, const char *address)
{
	*download = (struct download){
		.settings = settings, .address = address, .rclone = -1, .errors_fd = child_buffer("")
	};
	int ends[2];
	if (download->errors_fd < 0 || pipe2(ends, O_CLOEXEC) < 0) {
		fail(EXIT_FAILURE, "rclone cannot be started: %m");
		return -1;
	}
	AUTO_CLOSE int fd = ends[0];
	download->rclone = rclone_start(settings, (const char *[]){ "cat", address, "--quiet", NULL },
	                                (int[]){ -1, ends[1], download->errors_fd });
	close(ends[1]);
	if (download->rclone < 0) {
		fail_with_log(settings, address, download->rclone, (char[]){ "" });
		return -1;
	}

	int waiting_bytes = 0;
	if (!await_input(fd))
		return -1;
	if (ioctl(fd, FIONREAD, &waiting_bytes) >= 0 && waiting_bytes > 0)
		return TAKE(fd, -1);
	/* In a bucket, rclone takes a missing object for an empty folder. */
	if (!download_has_failed(download, fd))
		fail(EXIT_FAILURE, "there is nothing at %s", address);
	return -1;
}

void download_end(struct download *download)
{
	if (download->rclone >= 0)
		child_wait(download->rclone, 0);
	fd_close(&download->errors_fd);
}
