/*
 * Upload. The bundle streams from "corecatch export" into "rclone rcat", so it needs no room on the disk.
 * A remote's word is not taken for it: the object is read back. The record goes last, so whoever finds one
 * knows that its bundle is whole.
 */
#include "daemon/upload/upload.h"

#include <ctype.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "build.h"
#include "daemon/upload/rclone.h"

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

char *upload_address(const struct record *record, const struct settings *settings, bool record_only)
{
	AUTO_FREE char *host = text_copy("unknown");
	if (!is_empty(record->hostname))
		text_replace(&host, record->hostname);
	for (char *c = host; *c; c++)
		if (!isalnum((unsigned char)*c) && *c != '-' && (*c != '.' || c == host))
			*c = '_';

	AUTO_FREE char *path = text_format("%s/%.10s/%s%s", host, time_label(record_time(record)).text, record->id,
	                                   record_only ? RECORD_SUFFIX : BUNDLE_SUFFIX);
	return rclone_address(settings, path);
}

/* Makes a pipe for a program's stdin (end 0) or its stdout (end 1). Gives the program's end, and ours in ret_fd. */
static int open_pipe(int end, int *ret_fd)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	fcntl(ends[!end], F_SETFL, O_NONBLOCK);
	*ret_fd = ends[!end];
	return ends[end];
}

static pid_t start_export(const struct transfer *transfer, char *const *argv, int *ret_fd)
{
	AUTO_CLOSE int output_fd = open_pipe(STDOUT_FILENO, ret_fd);
	if (output_fd < 0)
		return output_fd;
	return child_start(&(struct child_options){ .argv = argv, .fds = { -1, output_fd, transfer->errors_fd } });
}

static pid_t start_rclone(const struct transfer *transfer, const char *verb, int end, int *ret_fd)
{
	const struct settings *settings = transfer->settings;
	AUTO_FREE char *limit = text_copy("--bwlimit=off");
	if (settings->upload_bytes_per_second != UNLIMITED)
		text_set(&limit, "--bwlimit=%" PRIu64 "K", settings->upload_bytes_per_second / KIB);

	AUTO_CLOSE int their_fd = open_pipe(end, ret_fd);
	if (their_fd < 0)
		return their_fd;
	int fds[3] = { -1, -1, transfer->errors_fd };
	fds[end] = their_fd;
	return rclone_start(settings, (const char *[]){ verb, transfer->address, "--quiet", limit, NULL }, fds);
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

	pid_t exporter = start_export(transfer, export_argv, &bundle_fd);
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

static void log_output(const struct transfer *transfer, const struct record *record, const char *failure)
{
	/* Without the file, nothing tells what in the output is secret. */
	AUTO_FREE char *output = child_buffer_text(transfer->errors_fd, 64 * KIB);
	if (!rclone_hide_secrets(transfer->settings, output))
		*output = '\0';
	log_line(LOG_WARNING, "The upload of %s failed, and will be tried again. %s %.600s", record->id, failure,
	         text_trim(output));
}

static char *upload_bundle(const struct transfer *transfer, const struct record *record, const char *config_path)
{
	AUTO_FREE char *program = path_near_program(LIBEXEC_TO_BIN "/corecatch");
	const char *last_option = NULL;
	if (transfer->settings->upload == UPLOAD_STACKS)
		last_option = "--stacks";
	const char *argv[] = { program, "--config", config_path, "export", record->id, "-o", "-", last_option, NULL };

	struct digest sent = { 0 };
	char *failure = send_bundle(transfer, (char *const *)argv, &sent);
	if (!failure)
		return verify(transfer, sent);
	if (sent.bytes > 0)
		remove_half_object(transfer);
	return failure;
}

/* The record as it will be once the upload has succeeded. */
static char *format_uploaded(const struct record *record, const struct settings *settings, bool record_only)
{
	AUTO_RECORD struct record *copy = record_copy(record);
	record_forget_values(copy);
	copy->upload.state = TASK_DONE;
	copy->upload.record_only = record_only;
	copy->upload.next_usec = UNKNOWN;
	text_replace(&copy->upload.error, NULL);
	free(TAKE(copy->upload.address, upload_address(record, settings, record_only)));
	char *text = record_format(copy, RECORD_FOR_STORE);
	text_append(&text, "\n");
	return text;
}

static char *upload_text(const struct transfer *transfer, const char *text)
{
	AUTO_CLOSE int text_fd = child_buffer(text);
	pid_t rclone = text_fd;
	if (text_fd >= 0)
		rclone =
			rclone_start(transfer->settings, (const char *[]){ "rcat", transfer->address, "--quiet", NULL },
		                     (int[]){ text_fd, -1, transfer->errors_fd });
	char *failure = finish("Sending the record, rclone", rclone, transfer->deadline_usec);
	if (failure)
		return failure;

	failure = verify(transfer, (struct digest){ .bytes = strlen(text), .hash = hash_text(text) });
	if (failure)
		remove_half_object(transfer);
	return failure;
}

char *upload_run(const struct record *record, const struct settings *settings, const char *config_path,
                 bool record_only)
{
	AUTO_FREE char *bundle_address = upload_address(record, settings, false);
	AUTO_FREE char *record_address = upload_address(record, settings, true);
	AUTO_FREE char *text = format_uploaded(record, settings, record_only);
	AUTO_CLOSE int errors_fd = child_buffer("");
	struct transfer transfer = {
		.settings = settings,
		.address = bundle_address,
		.errors_fd = errors_fd,
		.deadline_usec = clock_deadline(settings->upload_timeout_usec),
	};

	char *failure = NULL;
	if (!record_only)
		failure = upload_bundle(&transfer, record, config_path);
	transfer.address = record_address;
	if (!failure)
		failure = upload_text(&transfer, text);
	if (failure)
		log_output(&transfer, record, failure);
	return failure;
}
