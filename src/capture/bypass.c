/* Asynchronous O_DIRECT writes, through the kernel's own AIO calls: hardened machines turn io_uring off. */
#include "capture/bypass.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/io.h"

/* Trust in work on the side grows by one each time that the queue outlasts it. Once it is gone, it stays so. */
#define FIRST_TRUST 8
#define MOST_TRUST 64U
#define COST_OF_A_DRY_QUEUE 4

bool bypass_prepare(struct bypass *bypass)
{
	if (bypass->buffers)
		return true;
	if (syscall(SYS_io_setup, BYPASS_BUFFERS, &bypass->context) < 0) {
		roads_refuse_direct(bypass->roads);
		return false;
	}

	/* Huge pages make for few and large requests. They are touched now, so that no trial pays for that. */
	size_t bytes = BYPASS_BUFFERS * BYPASS_BUFFER_BYTES;
	bypass->buffers = must(aligned_alloc(2 * MIB, bytes));
	madvise(bypass->buffers, bytes, MADV_HUGEPAGE);
	for (size_t at = 0; at < bytes; at += BLOCK_BYTES)
		bypass->buffers[at] = 0;
	bypass->trust = FIRST_TRUST;
	return true;
}

static void note_error(struct bypass *bypass, int error, uint64_t offset)
{
	if (error < 0 && (!bypass->error || offset < bypass->error_offset)) {
		bypass->error = error;
		bypass->error_offset = offset;
	}
}

/* The data is still in the buffer, so a write that went wrong is made again the plain way. */
static void complete(struct bypass *bypass, size_t index, int64_t result)
{
	struct iocb *write = &bypass->writes[index];
	if (result != (int64_t)write->aio_nbytes) {
		const uint8_t *buffer = bypass->buffers + index * BYPASS_BUFFER_BYTES;
		roads_refuse_direct(bypass->roads);
		note_error(bypass, pwrite_all(bypass->file_fd, buffer, write->aio_nbytes, write->aio_offset),
		           write->aio_offset);
	}
	write->aio_nbytes = 0;
	bypass->under_way--;
}

/* Takes the writes that have ended, and waits until they are so many. If it cannot, none under way is sure. */
static bool reap(struct bypass *bypass, long least)
{
	struct io_event events[BYPASS_BUFFERS];
	long count = TEMP_FAILURE_RETRY(
		syscall(SYS_io_getevents, bypass->context, least, (long)COUNT(events), events, NULL));
	int error = count < 0 ? last_error() : 0;
	FOREACH_N(event, events, MAX(count, 0))
		complete(bypass, event->data, event->res);
	FOREACH(write, bypass->writes)
		if (write->aio_nbytes > 0)
			note_error(bypass, error, write->aio_offset);
	return error == 0;
}

bool bypass_leaves_time(struct bypass *bypass)
{
	if (bypass->under_way < BYPASS_BUFFERS || bypass->trust == 0 || !reap(bypass, 0))
		return false;

	/* On recent ext4 a buffered write waits for every direct one, and the disk then stands idle. */
	if (bypass->has_left_time && bypass->under_way == 0)
		bypass->trust = sub_or_zero(bypass->trust, COST_OF_A_DRY_QUEUE);
	else if (bypass->has_left_time)
		bypass->trust = MIN(bypass->trust + 1, MOST_TRUST);
	bypass->has_left_time = bypass->under_way == BYPASS_BUFFERS;
	return bypass->has_left_time;
}

uint8_t *bypass_take(struct bypass *bypass)
{
	/* The queue grows only as the disk keeps up, so that little is left to wait for on a slow one. */
	if (bypass->under_way > bypass->depth && reap(bypass, 1))
		bypass->depth = MIN(bypass->depth + 1, BYPASS_BUFFERS - 1U);

	size_t index = 0;
	while (!bypass->error && bypass->writes[index].aio_nbytes > 0)
		index++;
	return bypass->error ? NULL : bypass->buffers + index * BYPASS_BUFFER_BYTES;
}

void bypass_write(struct bypass *bypass, const uint8_t *buffer, size_t length, uint64_t offset)
{
	size_t index = (buffer - bypass->buffers) / BYPASS_BUFFER_BYTES;
	struct iocb *write = &bypass->writes[index];
	*write = (struct iocb){
		.aio_data = index,
		.aio_lio_opcode = IOCB_CMD_PWRITE,
		.aio_fildes = bypass->roads->direct_fd,
		.aio_buf = (uintptr_t)buffer,
		.aio_nbytes = length,
		.aio_offset = offset,
	};
	bypass->under_way++;
	if (syscall(SYS_io_submit, bypass->context, 1L, &write) != 1)
		complete(bypass, index, 0);
}

int bypass_drain(struct bypass *bypass)
{
	while (bypass->under_way > 0 && reap(bypass, 1))
		continue;
	bypass->depth = 0;
	bypass->has_left_time = false;
	return bypass->error;
}

void bypass_close(struct bypass *bypass)
{
	if (bypass->buffers)
		syscall(SYS_io_destroy, bypass->context);
	free(TAKE(bypass->buffers, NULL));
}
