/*
 * A second road to the disk. Buffered writes to one file take turns, and spend most of their time on new
 * pages for the cache. Asynchronous O_DIRECT writes cost next to no CPU, but go at the disk's pace. So a
 * piece takes this road while one of a few buffers is free. Waiting for one is paid for out of the time
 * that this road has saved so far, so a slow disk is hardly waited for.
 */
#pragma once

#include <linux/aio_abi.h>
#include <pthread.h>

#include "base/base.h"

#define BYPASS_BUFFER_BYTES MIB
#define BYPASS_BUFFERS 8
#define BYPASS_LEAST_BYTES (32 * MIB) /* for a smaller core, setting it up costs more than it saves */

struct bypass {
	int file_fd, direct_fd;
	aio_context_t context;
	pthread_mutex_t mutex;
	uint8_t *buffers;
	struct iocb writes[BYPASS_BUFFERS];
	bool taken[BYPASS_BUFFERS], refused;
	unsigned under_way;
	int64_t patience_usec; /* saved, less waited; deep in debt, the road is closed */
	uint64_t buffered_usec, buffered_bytes;
	int error;
	uint64_t error_offset;
};

#define BYPASS_NONE ((struct bypass){ .direct_fd = -1 })

/* The file again, with O_DIRECT, on the filesystems where that pays; else -errno. */
int bypass_open_direct(int file_fd);
/* Where the road does not exist, it simply never has a free buffer. */
void bypass_open(struct bypass *bypass, int file_fd);
/* A free buffer, or NULL. */
uint8_t *bypass_take(struct bypass *bypass);
/* Hands the buffer back, to be written at offset. A length of 0 writes nothing. */
void bypass_write(struct bypass *bypass, uint8_t *buffer, size_t length, uint64_t offset);
/* Tells it how long a buffered write took. */
void bypass_note_buffered(struct bypass *bypass, size_t length, uint64_t usec);
/* Waits for the disk. On an error, *position is lowered to the first byte that is not right. */
int bypass_finish(struct bypass *bypass, uint64_t *position);
