/*
 * Upload. The bundle streams from "corecatch export" into "rclone rcat", so it needs no room on the disk.
 * A remote's word is not taken for it: the object is read back. Credentials stay in rclone's own file.
 */
#include "report/upload.h"

#include <ctype.h>
#include <poll.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "build.h"

struct transfer {
	const struct settings *settings;
	char *address;
	int errors_fd;
	uint64_t deadline_usec;
};

struct digest {
	uint64_t bytes, hash;
};

char *upload_address(const json_t *record, const struct settings *settings)
{
	AUTO_FREE char *host = text_copy(object_text(record, "hostname"));
	for (char *c = host; *c; c++)
		if (!isalnum((unsigned char)*c) && *c != '-' && (*c != '.' || c == host))
			*c = '_';
	bool has_separator = text_ends_with(settings->upload_to, "/") || text_ends_with(settings->upload_to, ":");
	return text_format("%s%s%s/%.10s/%s.tar.zst", settings->upload_to, has_separator ? "" : "/",
	                   *host ? host : "unknown", time_label(record_time(record)).text, record_id(record));
}

/* Starts a program with a pipe on its stdin (end 0) or its stdout (end 1), and gives our end. */
static pid_t start_piped(const struct transfer *transfer, char *const *argv, int end, int *ret_fd)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();

	struct child_options options = { argv, { -1, -1, transfer->errors_fd } };
	options.fds[end] = ends[end];
	pid_t pid = child_start(&options);
	close(ends[end]);
	fcntl(ends[!end], F_SETFL, O_NONBLOCK);
	*ret_fd = ends[!end];
	return pid;
}

static pid_t start_rclone(const struct transfer *transfer, const char *verb, int end, int *ret_fd)
{
	const struct settings *settings = transfer->settings;
	uint64_t rate = settings->upload_bytes_per_second;
	AUTO_FREE char *limit =
		rate == UNLIMITED ? text_copy("--bwlimit=off") : text_format("--bwlimit=%" PRIu64 "K", rate / KIB);
	AUTO_FREE char *config = settings->upload_config ? text_format("--config=%s", settings->upload_config) : NULL;

	/* The daemon does the retrying, with longer delays than rclone's. */
	const char *argv[] = { "rclone",
		               verb,
		               transfer->address,
		               "--quiet",
		               "--retries=1",
		               "--low-level-retries=2",
		               "--contimeout=30s",
		               "--timeout=2m",
		               "--ask-password=false",
		               limit,
		               config,
		               NULL };
	return start_piped(transfer, (char *const *)argv, end, ret_fd);
}

static int await(const struct transfer *transfer, int fd, short events)
{
	for (uint64_t now; (now = clock_monotonic()) < transfer->deadline_usec;)
		if (poll(&(struct pollfd){ fd, events, 0 }, 1, MIN(MINUTE, transfer->deadline_usec - now) / MSEC + 1) >
		    0)
			return 0;
	return -ETIMEDOUT;
}

/* Reads from_fd to its end. to_fd may be -1. */
static int pump(const struct transfer *transfer, int from_fd, int to_fd, struct digest *digest)
{
	char buffer[64 * KIB];
	*digest = (struct digest){ 0, HASH_START };

	while (await(transfer, from_fd, POLLIN) >= 0) {
		ssize_t length = TEMP_FAILURE_RETRY(read(from_fd, buffer, sizeof(buffer)));
		if (length <= 0)
			return length < 0 ? last_error() : 0;
		*digest = (struct digest){ digest->bytes + length, hash_bytes(digest->hash, buffer, length) };

		for (ssize_t done = 0, n; to_fd >= 0 && done < length; done += n) {
			if (await(transfer, to_fd, POLLOUT) < 0)
				return -ETIMEDOUT;
			if ((n = TEMP_FAILURE_RETRY(write(to_fd, buffer + done, length - done))) < 0)
				return last_error();
		}
	}
	return -ETIMEDOUT;
}

/* NULL if the program ended well. */
static char *finish(const char *name, pid_t pid, uint64_t deadline_usec)
{
	int result = pid < 0 ? pid : child_wait(pid, deadline_usec);
	AUTO_FREE char *how = child_describe(result);
	return result == 0 ? NULL : text_format("%s %s.", name, how);
}

static char *send_bundle(const struct transfer *transfer, char *const *export_argv, struct digest *ret)
{
	AUTO_CLOSE int bundle_fd = -1, remote_fd = -1;
	pid_t rclone = start_rclone(transfer, "rcat", 0, &remote_fd);
	if (rclone < 0)
		return finish("rclone", rclone, 0);

	pid_t exporter = start_piped(transfer, export_argv, 1, &bundle_fd);
	int r = exporter < 0 ? 0 : pump(transfer, bundle_fd, remote_fd, ret);
	fd_close(&bundle_fd);
	AUTO_FREE char *export_failure = finish("corecatch export", exporter, transfer->deadline_usec);

	/* The end of its input would tell rclone that the object is whole. */
	if (r >= 0 && export_failure) {
		child_wait(rclone, 0);
		return TAKE(export_failure, NULL);
	}
	if (r >= 0)
		fd_close(&remote_fd);
	char *failure = finish("rclone", rclone, r >= 0 || r == -EPIPE ? transfer->deadline_usec : 0);
	return failure || r >= 0 ? failure : text_copy("rclone stopped reading.");
}

static char *verify(const struct transfer *transfer, struct digest sent)
{
	AUTO_CLOSE int fd = -1;
	struct digest found = { 0 };
	pid_t rclone = start_rclone(transfer, "cat", 1, &fd);
	if (rclone >= 0)
		pump(transfer, fd, -1, &found);

	char *failure = finish("Reading it back, rclone", rclone, transfer->deadline_usec);
	if (failure || (found.bytes == sent.bytes && found.hash == sent.hash))
		return failure;
	return text_format("The remote copy differs from what was sent: it has %" PRIu64 " bytes, of %" PRIu64 ".",
	                   found.bytes, sent.bytes);
}

/* Servers echo key IDs, and addresses may hold tokens. lines are "name = value". */
static void redact(char *text, char *lines)
{
	static const char *const marks[] = { "key", "secret", "pass", "token", "sas", "cred", "user", "account" };

	for (char *line; (line = strsep(&lines, "\n"));) {
		const char *name = strsep(&line, "="), *value = line ? text_trim(line) : "";
		FOREACH(mark, marks)
			for (char *found = text;
			     strlen(value) >= 4 && strcasestr(name, *mark) && (found = strstr(found, value));
			     found += strlen(value))
				memset(found, '*', strlen(value));
	}
}

static void log_output(const struct transfer *transfer, const json_t *record, const char *failure)
{
	/* Without the file, nothing tells what in the output is secret. */
	AUTO_FREE char *secrets = NULL, *output = child_buffer_text(transfer->errors_fd, 64 * KIB);
	if (!transfer->settings->upload_config ||
	    read_text_at(AT_FDCWD, transfer->settings->upload_config, MIB, &secrets) < 0)
		*output = '\0';
	for (char **variable = environ; *variable; variable++)
		text_append(&secrets, "\n%s", *variable);
	redact(output, secrets);
	log_line(LOG_WARNING, "The upload of %s failed, and will be tried again. %s %.600s", record_id(record), failure,
	         text_trim(output));
}

char *upload_run(const json_t *record, const struct settings *settings, const char *config_path)
{
	AUTO_FREE char *address = upload_address(record, settings),
		       *program = path_near_program(LIBEXEC_TO_BIN "/corecatch");
	AUTO_CLOSE int errors_fd = child_buffer("");
	struct transfer transfer = { settings, address, errors_fd,
		                     add_or_max(clock_monotonic(), settings->upload_timeout_usec) };
	const char *argv[] = { program,
		               "--config",
		               config_path,
		               "export",
		               record_id(record),
		               "-o",
		               "-",
		               settings->upload == UPLOAD_STACKS ? "--stacks" : NULL,
		               NULL };

	struct digest sent = { 0 };
	char *failure = send_bundle(&transfer, (char *const *)argv, &sent) ?: verify(&transfer, sent);
	if (failure)
		log_output(&transfer, record, failure);
	return failure;
}
