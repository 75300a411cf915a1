/* Asynchronous O_DIRECT writes, through the kernel's own AIO calls: hardened machines turn io_uring off. */
#include "store/aio_queue.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/io.h"

static bool set_up(struct aio_queue *queue)
{
	if (syscall(SYS_io_setup, AIO_BUFFERS, &queue->context) < 0) {
		queue->mode->direct_has_failed = true;
		return false;
	}

	/* Huge pages make for few and large requests. */
	queue->buffers = must(aligned_alloc(2 * MIB, AIO_BUFFERS * AIO_BUFFER_BYTES));
	madvise(queue->buffers, AIO_BUFFERS * AIO_BUFFER_BYTES, MADV_HUGEPAGE);
	return true;
}

static void note_error(struct aio_queue *queue, int error, uint64_t offset)
{
	if (queue->error == 0 || offset < queue->error_offset) {
		queue->error = error;
		queue->error_offset = offset;
	}
}

/* The data is still in the buffer, so a write that went wrong is made again through the cache. */
static void complete(struct aio_queue *queue, size_t index, int64_t result)
{
	struct iocb *write = &queue->writes[index];
	if (result != (int64_t)write->aio_nbytes) {
		queue->mode->direct_has_failed = true;
		const uint8_t *buffer = queue->buffers + index * AIO_BUFFER_BYTES;
		int r = pwrite_all(queue->file_fd, buffer, write->aio_nbytes, write->aio_offset);
		if (r < 0)
			note_error(queue, r, write->aio_offset);
	}
	write->aio_nbytes = 0;
	queue->under_way--;
}

/* Waits until at least one write has ended. If it cannot, none of those under way is sure. */
static bool wait_for_one(struct aio_queue *queue)
{
	struct io_event events[AIO_BUFFERS];
	long count =
		TEMP_FAILURE_RETRY(syscall(SYS_io_getevents, queue->context, 1L, (long)COUNT(events), events, NULL));
	if (count < 0) {
		int error = last_error();
		FOREACH(write, queue->writes)
			if (write->aio_nbytes > 0)
				note_error(queue, error, write->aio_offset);
		return false;
	}

	FOREACH_N(event, events, count)
		complete(queue, event->data, event->res);
	return true;
}

uint8_t *aio_queue_take_buffer(struct aio_queue *queue)
{
	if (!queue->buffers && !set_up(queue))
		return NULL;

	/* The queue grows only as the disk keeps up, so that little is left to wait for on a slow one. */
	if (queue->under_way > queue->depth && wait_for_one(queue))
		queue->depth = MIN(queue->depth + 1, AIO_BUFFERS - 1U);

	for (size_t index = 0; index < AIO_BUFFERS && queue->error == 0; index++)
		if (queue->writes[index].aio_nbytes == 0)
			return queue->buffers + index * AIO_BUFFER_BYTES;
	return NULL;
}

void aio_queue_write(struct aio_queue *queue, const uint8_t *buffer, size_t length, uint64_t offset)
{
	size_t index = (buffer - queue->buffers) / AIO_BUFFER_BYTES;
	struct iocb *write = &queue->writes[index];
	*write = (struct iocb){
		.aio_data = index,
		.aio_lio_opcode = IOCB_CMD_PWRITE,
		.aio_fildes = queue->mode->direct_fd,
		.aio_buf = (uintptr_t)buffer,
		.aio_nbytes = length,
		.aio_offset = offset,
	};
	queue->under_way++;
	if (syscall(SYS_io_submit, queue->context, 1L, &write) != 1)
		complete(queue, index, 0);
}

void aio_queue_drain(struct aio_queue *queue)
{
	while (queue->under_way > 0 && wait_for_one(queue))
		continue;
	queue->depth = 0;
}

void aio_queue_close(struct aio_queue *queue)
{
	if (queue->buffers)
		syscall(SYS_io_destroy, queue->context);
	free(TAKE(queue->buffers, NULL));
}
