/*
 * writebench FOLDER MIB ROUNDS: times every pattern, with every hint, from a file and from a pipe. Prints one
 * line of JSON for each run. The clock stops at the last write, as it does for a crashed process; the file is
 * then compared with its source.
 */
#include <err.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../programs/heap.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "patterns.h"

enum hint {
	HINT_NONE,
	HINT_FADVISE,
	HINT_FALLOCATE,
	HINT_FTRUNCATE,
	HINT_COUNT
};

struct bench {
	int dir_fd;
	const char *data; /* the source file, mapped */
	uint64_t total_bytes;
};

/* Like the kernel's dump: one page a write. */
static int open_pipe(const struct bench *bench, size_t pipe_bytes)
{
	int ends[2];
	if (pipe(ends) < 0 || fcntl(ends[0], F_SETPIPE_SZ, pipe_bytes) < 0)
		err(1, "pipe");
	if (fork() == 0) {
		close(ends[0]);
		for (uint64_t at = 0;
		     at < bench->total_bytes && write_all(ends[1], bench->data + at, BLOCK_BYTES) >= 0;)
			at += BLOCK_BYTES;
		_exit(0);
	}
	close(ends[1]);
	return ends[0];
}

static int give_hint(const struct move *move, enum hint hint)
{
	if (hint == HINT_FADVISE)
		return -posix_fadvise(move->from_pipe ? move->out_fd : move->in_fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	if (hint == HINT_FALLOCATE)
		return fallocate(move->out_fd, 0, 0, move->total_bytes) < 0 ? last_error() : 0;
	return hint == HINT_FTRUNCATE ? file_resize(move->out_fd, move->total_bytes) : 0;
}

static void verify(const struct bench *bench, const char *name)
{
	static char buffer[MIB];
	AUTO_CLOSE int fd = open_at(bench->dir_fd, "target", O_RDONLY, 0);
	for (uint64_t at = 0; at < bench->total_bytes; at += MIB)
		if (pread_exact(fd, buffer, MIB, at) < 0 || memcmp(buffer, bench->data + at, MIB) != 0)
			errx(1, "%s wrote a wrong file", name);
}

/* Microseconds, or -errno where the filesystem refuses the pattern. */
static int64_t time_one(const struct bench *bench, const struct pattern *pattern, bool from_pipe, enum hint hint)
{
	syncfs(bench->dir_fd);
	AUTO_CLOSE int out_fd = open_at(bench->dir_fd, "target",
	                                O_RDWR | O_CREAT | (pattern->needs & NEEDS_O_DIRECT ? O_DIRECT : 0), 0600);
	AUTO_CLOSE int in_fd = from_pipe ? open_pipe(bench, pattern->needs & SIZES_PIPE ? pattern->unit_bytes : MIB)
	                                 : open_at(bench->dir_fd, "source", O_RDONLY, 0);
	struct move move = { in_fd, out_fd, from_pipe, bench->total_bytes, pattern->unit_bytes, pattern->threads };

	uint64_t start_usec = clock_monotonic();
	int r = out_fd < 0 ? out_fd : give_hint(&move, hint) ?: pattern->run(&move);
	uint64_t usec = clock_monotonic() - start_usec;

	fd_close(&in_fd);
	wait(NULL);
	if (r >= 0)
		verify(bench, pattern->name);
	unlinkat(bench->dir_fd, "target", 0);
	return r < 0 ? r : (int64_t)usec;
}

static void run_round(const struct bench *bench)
{
	static const char *const hint_names[] = { "none", "fadvise", "fallocate", "ftruncate" };

	for (int from_pipe = 0; from_pipe <= 1; from_pipe++)
		for (const struct pattern *pattern = patterns; pattern->name; pattern++)
			for (enum hint hint = pattern->needs & NEEDS_SIZE ? HINT_FALLOCATE : HINT_NONE;
			     hint < HINT_COUNT; hint++) {
				int64_t usec = pattern->needs & (from_pipe ? NEEDS_FILE : NEEDS_PIPE)
				                       ? -1
				                       : time_one(bench, pattern, from_pipe, hint);
				if (usec >= 0)
					dprintf(STDOUT_FILENO,
					        "{\"pattern\": \"%s\", \"source\": \"%s\", \"hint\": \"%s\", \"usec\": "
					        "%" PRId64 "}\n",
					        pattern->name, from_pipe ? "pipe" : "file", hint_names[hint], usec);
			}
}

int main(int argc, char **argv)
{
	uint64_t mebibytes, rounds;
	if (argc != 4 || !text_to_number(argv[2], &mebibytes) || !text_to_number(argv[3], &rounds) || mebibytes == 0 ||
	    mebibytes % 16)
		errx(2, "usage: writebench FOLDER MIB ROUNDS, with MIB a multiple of 16");

	struct bench bench = { open(argv[1], O_RDONLY | O_DIRECTORY), .total_bytes = mebibytes * MIB };
	int fd = openat(bench.dir_fd, "source", O_RDWR | O_CREAT | O_EXCL, 0600);
	char *data = file_resize(fd, bench.total_bytes) < 0
	                     ? MAP_FAILED
	                     : mmap(NULL, bench.total_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (data == MAP_FAILED)
		err(1, "%s/source", argv[1]);
	heap_fill(&(struct heap){ 0 }, (uint64_t *)data, 0, bench.total_bytes);
	bench.data = data;

	while (rounds-- > 0)
		run_round(&bench);
	return unlinkat(bench.dir_fd, "source", 0) < 0;
}
