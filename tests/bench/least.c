/*
 * least MIB read|memory|file FOLDER: the least that holding a process of that size costs. A child fills its memory.
 * The clock then runs while all CPUs read that memory and put it nowhere, into new memory or into a file, and until
 * the child has been killed and has gone. Prints the seconds.
 */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "../programs/heap.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"

/* Each thread takes a whole huge page, and goes through it in pieces that stay in the CPU's cache. */
#define SHARE_BYTES (2 * MIB)
#define PIECE_BYTES (256 * KIB)

struct copying {
	pid_t child;
	char *source; /* in the child */
	uint64_t total_bytes;
	atomic_uint_fast64_t taken_bytes;
	char *memory; /* or NULL */
	int file_fd;  /* or -1 */
};

static char *map_memory(uint64_t bytes)
{
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static void copy_piece(const struct copying *copying, uint64_t offset, char *buffer)
{
	struct iovec local = { .iov_base = copying->memory ? copying->memory + offset : buffer,
		               .iov_len = PIECE_BYTES };
	struct iovec remote = { .iov_base = copying->source + offset, .iov_len = PIECE_BYTES };
	if (process_vm_readv(copying->child, &local, 1, &remote, 1, 0) != PIECE_BYTES)
		err(1, "process_vm_readv");
	if (copying->file_fd >= 0 && pwrite_all(copying->file_fd, buffer, PIECE_BYTES, offset) < 0)
		err(1, "pwrite");
}

static void *copy_shares(void *argument)
{
	struct copying *copying = argument;
	AUTO_FREE char *buffer = must(malloc(PIECE_BYTES));
	for (uint64_t start; (start = atomic_fetch_add(&copying->taken_bytes, SHARE_BYTES)) < copying->total_bytes;)
		for (uint64_t offset = start; offset < start + SHARE_BYTES; offset += PIECE_BYTES)
			copy_piece(copying, offset, buffer);
	return NULL;
}

static void start_child(struct copying *copying)
{
	copying->source = map_memory(copying->total_bytes);
	copying->child = fork();
	if (copying->child == 0) {
		heap_fill(&(struct heap){ 0 }, (uint64_t *)copying->source, 0, copying->total_bytes);
		raise(SIGSTOP);
		_exit(EXIT_FAILURE);
	}
	if (copying->child < 0 || waitpid(copying->child, NULL, WUNTRACED) < 0)
		err(1, "the child");
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: least MIB read|memory|file FOLDER");
	struct copying copying = { .total_bytes = align_up(strtoull(argv[1], NULL, 10) * MIB, SHARE_BYTES),
		                   .file_fd = -1 };
	start_child(&copying);

	uint64_t start_usec = clock_monotonic();
	if (strcmp(argv[2], "memory") == 0) {
		copying.memory = map_memory(copying.total_bytes);
		madvise(copying.memory, copying.total_bytes, MADV_HUGEPAGE);
	} else if (strcmp(argv[2], "file") == 0) {
		copying.file_fd = open(argv[3], O_TMPFILE | O_WRONLY, 0600);
		if (copying.file_fd < 0 || fallocate(copying.file_fd, 0, 0, copying.total_bytes) < 0)
			err(1, "%s", argv[3]);
	}
	threads_run(threads_available(64), copy_shares, &copying);
	kill(copying.child, SIGKILL);
	waitpid(copying.child, NULL, 0);
	printf("%f\n", (double)(clock_monotonic() - start_usec) / SEC);
	return 0;
}
