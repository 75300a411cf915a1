/* Asynchronous O_DIRECT writes, through the kernel's own AIO calls: hardened machines turn io_uring off. */
#include "capture/bypass.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_PATIENCE_USEC (20 * MSEC)
/* For one buffer. A buffered write that stalled must not pay for waiting on a disk of under 500 MB/s. */
#define MAX_SAVING_USEC (2 * MSEC)

int bypass_open_direct(int file_fd)
{
	/* Elsewhere a submission may wait for the write, or cost as much as a buffered one. */
	struct statfs fs;
	if (fstatfs(file_fd, &fs) < 0 || (fs.f_type != EXT4_SUPER_MAGIC && fs.f_type != XFS_SUPER_MAGIC))
		return -EOPNOTSUPP;

	AUTO_FREE char *path = text_format("/proc/self/fd/%d", file_fd);
	return open_at(AT_FDCWD, path, O_WRONLY | O_DIRECT, 0);
}

void bypass_open(struct bypass *bypass, int file_fd)
{
	*bypass = (struct bypass){ file_fd, bypass_open_direct(file_fd), .mutex = PTHREAD_MUTEX_INITIALIZER };
	if (bypass->direct_fd < 0 || syscall(SYS_io_setup, BYPASS_BUFFERS, &bypass->context) < 0)
		return;
	bypass->buffers = must(aligned_alloc(2 * MIB, BYPASS_BUFFERS * BYPASS_BUFFER_BYTES));
	madvise(bypass->buffers, BYPASS_BUFFERS * BYPASS_BUFFER_BYTES, MADV_HUGEPAGE);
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
	const struct iocb *write = &bypass->writes[index];
	if (result != (int64_t)write->aio_nbytes) {
		bypass->refused = true;
		note_error(bypass,
		           pwrite_all(bypass->file_fd, bypass->buffers + index * BYPASS_BUFFER_BYTES,
		                      write->aio_nbytes, write->aio_offset),
		           write->aio_offset);
	}
	bypass->taken[index] = false;
	bypass->under_way--;
}

static int reap(struct bypass *bypass, uint64_t patience_usec)
{
	struct io_event events[BYPASS_BUFFERS];
	struct timespec timeout = { patience_usec / SEC, patience_usec % SEC * 1000 };
	long count = TEMP_FAILURE_RETRY(
		syscall(SYS_io_getevents, bypass->context, 1L, (long)COUNT(events), events, &timeout));
	for (long i = 0; i < count; i++)
		complete(bypass, events[i].data, events[i].res);
	return count < 0 ? last_error() : 0;
}

static void earn(struct bypass *bypass, int64_t usec)
{
	bypass->patience_usec = MIN(bypass->patience_usec + usec, (int64_t)MAX_PATIENCE_USEC);
}

void bypass_note_buffered(struct bypass *bypass, size_t length, uint64_t usec)
{
	if (!bypass->buffers)
		return;

	/* A little is earned here too, so that a disk that has caught up is given another chance. */
	pthread_mutex_lock(&bypass->mutex);
	bypass->buffered_bytes += length;
	bypass->buffered_usec += usec;
	earn(bypass, usec / 16);
	pthread_mutex_unlock(&bypass->mutex);
}

static bool *find_free(struct bypass *bypass)
{
	return memchr(bypass->taken, false, sizeof(bypass->taken));
}

uint8_t *bypass_take(struct bypass *bypass)
{
	if (!bypass->buffers)
		return NULL;

	pthread_mutex_lock(&bypass->mutex);
	if (!find_free(bypass)) {
		uint64_t start_usec = clock_monotonic();
		reap(bypass, bypass->patience_usec >= (int64_t)MSEC / 2 ? bypass->patience_usec : 0);
		earn(bypass, start_usec - clock_monotonic());
	}

	/* Half of what a buffered write would have taken: at an equal pace, both roads together are best. */
	bool *free_flag = bypass->refused || bypass->patience_usec < -(int64_t)MAX_PATIENCE_USEC
	                          ? NULL
	                          : find_free(bypass);
	if (free_flag) {
		*free_flag = true;
		uint64_t buffered_usec =
			bypass->buffered_bytes
				? bypass->buffered_usec * BYPASS_BUFFER_BYTES / bypass->buffered_bytes
				: MSEC;
		earn(bypass, MIN(buffered_usec / 2, MAX_SAVING_USEC));
	}
	pthread_mutex_unlock(&bypass->mutex);
	return free_flag ? bypass->buffers + (free_flag - bypass->taken) * BYPASS_BUFFER_BYTES : NULL;
}

void bypass_write(struct bypass *bypass, uint8_t *buffer, size_t length, uint64_t offset)
{
	size_t index = (buffer - bypass->buffers) / BYPASS_BUFFER_BYTES;
	struct iocb *write = &bypass->writes[index];

	pthread_mutex_lock(&bypass->mutex);
	*write = (struct iocb){ .aio_data = index,
		                .aio_lio_opcode = IOCB_CMD_PWRITE,
		                .aio_fildes = bypass->direct_fd,
		                .aio_buf = (uintptr_t)buffer,
		                .aio_nbytes = length,
		                .aio_offset = offset };
	bypass->under_way++;
	pthread_mutex_unlock(&bypass->mutex);

	/* A submission can wait for the disk too, and that is paid for alike. */
	uint64_t start_usec = clock_monotonic();
	bool is_submitted = length > 0 && syscall(SYS_io_submit, bypass->context, 1L, &write) == 1;

	pthread_mutex_lock(&bypass->mutex);
	earn(bypass, start_usec - clock_monotonic());
	if (!is_submitted)
		complete(bypass, index, 0);
	pthread_mutex_unlock(&bypass->mutex);
}

int bypass_finish(struct bypass *bypass, uint64_t *position)
{
	while (bypass->under_way > 0 && !bypass->error)
		note_error(bypass, reap(bypass, MINUTE), 0);
	if (bypass->context)
		syscall(SYS_io_destroy, bypass->context);
	free(bypass->buffers);
	fd_close(&bypass->direct_fd);

	/* After one error, the writes that were not awaited are unsure too. */
	for (size_t i = 0; i < BYPASS_BUFFERS; i++)
		if (bypass->taken[i])
			note_error(bypass, bypass->error, bypass->writes[i].aio_offset);
	if (bypass->error)
		*position = MIN(*position, bypass->error_offset);
	return bypass->error;
}
