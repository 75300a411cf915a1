/* One thread's queue of asynchronous O_DIRECT writes, with their buffers. */
#pragma once

#include <linux/aio_abi.h>

#include "capture/roads.h"

#define BYPASS_BUFFER_BYTES MIB
#define BYPASS_BUFFERS 4

/* Set roads and file_fd, and zero the rest. */
struct bypass {
	struct roads *roads;
	int file_fd;
	aio_context_t context;
	uint8_t *buffers;
	struct iocb writes[BYPASS_BUFFERS]; /* of no bytes where the buffer is free */
	size_t under_way, depth;
	bool has_left_time;
	unsigned trust;
	int error;
	uint64_t error_offset;
};

/* Sets the queue up at the first call. If that fails, the direct road is refused. */
bool bypass_prepare(struct bypass *bypass);
/* Whether the queue is full, so that a buffered write can be made meanwhile without leaving the disk idle. */
bool bypass_leaves_time(struct bypass *bypass);
/* Waits for a free buffer. NULL once a write has failed. */
uint8_t *bypass_take(struct bypass *bypass);
void bypass_write(struct bypass *bypass, const uint8_t *buffer, size_t length, uint64_t offset);
/* Waits for every write. On an error, error_offset is the first byte that may not be right. */
int bypass_drain(struct bypass *bypass);
/* This waits for an RCU grace period, so it is not for while a process is held. */
void bypass_close(struct bypass *bypass);
