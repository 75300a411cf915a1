/* One thread's queue of asynchronous O_DIRECT writes, with their buffers. */
#pragma once

#include <linux/aio_abi.h>

#include "store/write_mode.h"

#define AIO_BUFFER_BYTES MIB
#define AIO_BUFFERS 4

/* Set mode and file_fd, and zero the rest. */
struct aio_queue {
	struct write_mode *mode;
	int file_fd;
	aio_context_t context;
	uint8_t *buffers;
	struct iocb writes[AIO_BUFFERS]; /* of no bytes where the buffer is free */
	size_t under_way, depth;

	/* The failure that lies first in the file. From its offset on, the file may not be right. */
	int error;
	uint64_t error_offset;
};

/* Waits for a free buffer. NULL if the queue cannot be used, and the write has to be a buffered one. */
uint8_t *aio_queue_take_buffer(struct aio_queue *queue);
void aio_queue_write(struct aio_queue *queue, const uint8_t *buffer, size_t length, uint64_t offset);
/* Waits for every write. */
void aio_queue_drain(struct aio_queue *queue);
/* This waits for an RCU grace period, so it is not for while a process is held. */
void aio_queue_close(struct aio_queue *queue);
