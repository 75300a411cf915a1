/* rclone, for a person who waits: Ctrl-C ends it, and a failure is one line. */
#pragma once

#include "base/stream.h"
#include "config/settings.h"

/* Where rclone's log tells of its progress, by a line for each file. */
struct remote_progress {
	struct progress progress;
	uint64_t file_count, total_bytes;
};

/* words[1] is the address. output_fd may be -1. Gives an exit status. */
int remote_run(const struct settings *settings, const char *const *words, int output_fd,
               struct remote_progress progress);

/* An object that is read as it arrives. */
struct download {
	const struct settings *settings;
	const char *address;
	pid_t rclone;
	int errors_fd;
};

#define DOWNLOAD_NONE ((struct download){ .rclone = -1, .errors_fd = -1 })

/* Gives a descriptor to read, or -1 after a message. */
int download_start(struct download *download, const struct settings *settings, const char *address);
/* For when what came through fd was bad: says so if the fault was rclone's. */
bool download_has_failed(struct download *download, int fd);
void download_end(struct download *download);
