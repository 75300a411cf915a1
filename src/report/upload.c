/*
 * Upload. The bundle streams from "corecatch export" into "rclone rcat", so it needs no room on the disk.
 * A remote's word is not taken for it: the object is read back. Credentials stay in rclone's own file.
 */
#include "report/upload.h"

#include <ctype.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "build.h"

#define REMOVAL_TIMEOUT_USEC (5 * SEC)

struct transfer {
	const struct settings *settings;
	char *address;
	int errors_fd;
	uint64_t deadline_usec;
};

struct digest {
	uint64_t bytes, hash;
};

char *upload_address(const struct record *record, const struct settings *settings)
{
	AUTO_FREE char *host = text_copy("unknown");
	if (!is_empty(record->hostname))
		text_replace(&host, record->hostname);
	for (char *c = host; *c; c++)
		if (!isalnum((unsigned char)*c) && *c != '-' && (*c != '.' || c == host))
			*c = '_';

	char *address = text_copy(settings->upload_to);
	if (!text_ends_with(address, "/") && !text_ends_with(address, ":"))
		text_append(&address, "/");
	text_append(&address, "%s/%.10s/%s.tar.zst", host, time_label(record_time(record)).text, record->id);
	return address;
}

/* Starts a program with a pipe on its stdin (end 0) or its stdout (end 1), and gives our end. */
static pid_t start_piped(const struct transfer *transfer, char *const *argv, int end, int *ret_fd)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();

	struct child_options options = { .argv = argv, .fds = { -1, -1, transfer->errors_fd } };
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
	AUTO_FREE char *limit = text_copy("--bwlimit=off"), *config = NULL;
	if (settings->upload_bytes_per_second != UNLIMITED)
		text_set(&limit, "--bwlimit=%" PRIu64 "K", settings->upload_bytes_per_second / KIB);
	if (settings->upload_config)
		config = text_format("--config=%s", settings->upload_config);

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

static int write_in_time(const struct transfer *transfer, int fd, const char *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		int r = fd_wait(fd, POLLOUT, transfer->deadline_usec);
		if (r < 0)
			return r;
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, data + done, length - done));
		if (n < 0)
			return last_error();
		done += n;
	}
	return 0;
}

/* Reads from_fd to its end. to_fd may be -1. */
static int pump(const struct transfer *transfer, int from_fd, int to_fd, struct digest *digest)
{
	char buffer[64 * KIB];
	*digest = (struct digest){ .hash = HASH_START };

	while (clock_monotonic() < transfer->deadline_usec) {
		int r = fd_wait(from_fd, POLLIN, transfer->deadline_usec);
		if (r < 0)
			return r;
		ssize_t length = TEMP_FAILURE_RETRY(read(from_fd, buffer, sizeof(buffer)));
		if (length < 0)
			return last_error();
		if (length == 0)
			return 0;

		digest->bytes += length;
		digest->hash = hash_bytes(digest->hash, buffer, length);
		if (to_fd >= 0)
			r = write_in_time(transfer, to_fd, buffer, length);
		if (r < 0)
			return r;
	}
	return -ETIMEDOUT;
}

/* pid may be the error of a program that did not start. NULL if it ended well. */
static char *finish(const char *name, pid_t pid, uint64_t deadline_usec)
{
	int result = pid;
	if (pid >= 0)
		result = child_wait(pid, deadline_usec);
	if (result == 0)
		return NULL;
	AUTO_FREE char *how = child_describe(result);
	return text_format("%s %s.", name, how);
}

/* How long to wait for a program after pump() has given this result. After a broken pipe it is about to exit. */
static uint64_t deadline_after(const struct transfer *transfer, int result)
{
	if (result >= 0 || result == -EPIPE)
		return transfer->deadline_usec;
	return 0;
}

static char *send_bundle(const struct transfer *transfer, char *const *export_argv, struct digest *ret)
{
	AUTO_CLOSE int bundle_fd = -1, remote_fd = -1;
	pid_t rclone = start_rclone(transfer, "rcat", 0, &remote_fd);
	if (rclone < 0)
		return finish("rclone", rclone, 0);

	pid_t exporter = start_piped(transfer, export_argv, 1, &bundle_fd);
	int r = 0;
	if (exporter >= 0)
		r = pump(transfer, bundle_fd, remote_fd, ret);
	fd_close(&bundle_fd);
	AUTO_FREE char *export_failure = finish("corecatch export", exporter, deadline_after(transfer, r));

	/* The end of its input would tell rclone that the object is whole. */
	if (r >= 0 && export_failure) {
		child_wait(rclone, 0);
		return TAKE(export_failure, NULL);
	}
	if (r >= 0) {
		fd_close(&remote_fd);
		return finish("rclone", rclone, transfer->deadline_usec);
	}

	if (r == -ECANCELED) {
		child_wait(rclone, 0);
		return text_copy("The daemon stopped during the upload.");
	}
	return finish("rclone", rclone, deadline_after(transfer, r)) ?: text_copy("rclone stopped reading.");
}

/* A remote that is a filesystem keeps what it was sent of an unfinished object. */
static void remove_half_object(const struct transfer *transfer)
{
	AUTO_CLOSE int fd = -1;
	struct transfer quiet = *transfer;
	quiet.errors_fd = -1;
	pid_t rclone = start_rclone(&quiet, "deletefile", 1, &fd);
	if (rclone >= 0)
		child_wait(rclone, clock_deadline(REMOVAL_TIMEOUT_USEC));
}

static char *verify(const struct transfer *transfer, struct digest sent)
{
	AUTO_CLOSE int fd = -1;
	struct digest found = { 0 };
	pid_t rclone = start_rclone(transfer, "cat", 1, &fd);
	int r = 0;
	if (rclone >= 0)
		r = pump(transfer, fd, -1, &found);

	char *failure = finish("Reading it back, rclone", rclone, deadline_after(transfer, r));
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
		const char *name = strsep(&line, "=");
		if (!line)
			continue;
		const char *value = text_trim(line);
		bool is_secret = false;
		FOREACH(mark, marks)
			is_secret |= strlen(value) >= 4 && strcasestr(name, *mark);
		for (char *found = text; is_secret && (found = strstr(found, value)); found += strlen(value))
			memset(found, '*', strlen(value));
	}
}

static void log_output(const struct transfer *transfer, const struct record *record, const char *failure)
{
	/* Without the file, nothing tells what in the output is secret. */
	AUTO_FREE char *secrets = NULL, *output = child_buffer_text(transfer->errors_fd, 64 * KIB);
	if (!transfer->settings->upload_config ||
	    read_text_at(AT_FDCWD, transfer->settings->upload_config, MIB, &secrets) < 0)
		*output = '\0';
	for (char **variable = environ; *variable; variable++)
		text_append(&secrets, "\n%s", *variable);
	redact(output, secrets);
	log_line(LOG_WARNING, "The upload of %s failed, and will be tried again. %s %.600s", record->id, failure,
	         text_trim(output));
}

char *upload_run(const struct record *record, const struct settings *settings, const char *config_path)
{
	AUTO_FREE char *address = upload_address(record, settings),
		       *program = path_near_program(LIBEXEC_TO_BIN "/corecatch");
	AUTO_CLOSE int errors_fd = child_buffer("");
	struct transfer transfer = {
		.settings = settings,
		.address = address,
		.errors_fd = errors_fd,
		.deadline_usec = clock_deadline(settings->upload_timeout_usec),
	};
	const char *last_option = NULL;
	if (settings->upload == UPLOAD_STACKS)
		last_option = "--stacks";
	const char *argv[] = { program, "--config", config_path, "export", record->id, "-o", "-", last_option, NULL };

	struct digest sent = { 0 };
	char *failure = send_bundle(&transfer, (char *const *)argv, &sent);
	if (!failure)
		failure = verify(&transfer, sent);
	else if (sent.bytes > 0)
		remove_half_object(&transfer);
	if (failure)
		log_output(&transfer, record, failure);
	return failure;
}
