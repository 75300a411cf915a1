/* Leases on the large files that a process has mapped for reading. */
#include "handler/release/leases.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "process/memory.h"

#define MAX_LEASES 64
#define MIN_LEASED_BYTES MIB
#define MAX_TOTAL_BYTES (256 * MIB)
#define QUIET_USEC HOUR

/*
 * A writer that opens with O_NONBLOCK fails instead of waiting. So only a file that nobody has written for long before
 * the process started is leased, such as an installed one. A lease on an overlay would miss a writer below it.
 */
static bool is_left_alone(int fd, uint64_t start_usec)
{
	struct stat file;
	struct statfs filesystem;
	return fstat(fd, &file) >= 0 && file.st_mtime * SEC + QUIET_USEC < start_usec &&
	       fstatfs(fd, &filesystem) >= 0 && filesystem.f_type != OVERLAYFS_SUPER_MAGIC;
}

void leases_take(struct leases *ret, const struct process *process)
{
	*ret = (struct leases){ 0 };
	if (!(process->maps.coredump_filter & DUMP_FILE_PRIVATE))
		return;

	/* The kernel tells of a waiting writer with this signal. */
	signal(SIGIO, SIG_IGN);
	uint64_t start_usec = process_start_usec(process);
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		uint64_t bytes = range_bytes(mapping->memory);
		if (mapping->backing != BACKING_FILE || !mapping->readable || mapping->writable ||
		    bytes < MIN_LEASED_BYTES || ret->bytes + bytes > MAX_TOTAL_BYTES || ret->count == MAX_LEASES)
			continue;

		AUTO_CLOSE int fd = mapping_open(mapping, process->dir_fd);
		if (fd < 0 || !is_left_alone(fd, start_usec) || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
			continue;
		*APPEND(ret->items, ret->count) = (struct lease){ .memory = mapping->memory, .fd = TAKE(fd, -1) };
		ret->bytes += bytes;
	}
}

void leases_end(struct leases *leases)
{
	FOREACH_N(lease, leases->items, leases->count) {
		/* After fs.lease-break-time the kernel takes a lease away for a writer. Ending it then fails. */
		if (lease->fd >= 0)
			lease->is_lost = fcntl(lease->fd, F_SETLEASE, F_UNLCK) < 0;
		fd_close(&lease->fd);
	}
}

const struct lease *leases_find(const struct leases *leases, uint64_t address)
{
	size_t index = range_search(leases->items, leases->count, sizeof(struct lease), address);
	if (index == leases->count || !range_has(leases->items[index].memory, address))
		return NULL;
	return &leases->items[index];
}

void leases_close(struct leases *leases)
{
	leases_end(leases);
	free(leases->items);
	*leases = (struct leases){ 0 };
}
