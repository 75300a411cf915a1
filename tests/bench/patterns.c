/* Ways to move bytes from a file or a pipe into a file. Each gives 0 or -errno. */
#include "patterns.h"

#include <liburing.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/io.h"
#include "base/thread.h"

static int fill(const struct move *move, char *buffer, size_t length, uint64_t offset)
{
	if (!move->from_pipe)
		return pread_exact(move->in_fd, buffer, length, offset);
	for (ssize_t n; length > 0; length -= n, buffer += n)
		if ((n = read(move->in_fd, buffer, length)) <= 0)
			return last_error();
	return 0;
}

static int through_buffer(const struct move *move, char *buffer)
{
	int r = 0;
	for (uint64_t at = 0; at < move->total_bytes && r >= 0; at += move->unit_bytes)
		r = fill(move, buffer, move->unit_bytes, at) ?: pwrite_all(move->out_fd, buffer, move->unit_bytes, at);
	return r;
}

static int read_write(const struct move *move)
{
	AUTO_FREE char *buffer = must(malloc(move->unit_bytes));
	return through_buffer(move, buffer);
}

static int read_write_aligned(const struct move *move)
{
	AUTO_FREE char *buffer = must(aligned_alloc(BLOCK_BYTES, move->unit_bytes));
	return through_buffer(move, buffer);
}

static int read_write_huge(const struct move *move)
{
	AUTO_FREE char *buffer = must(aligned_alloc(2 * MIB, align_up(move->unit_bytes, 2 * MIB)));
	return madvise(buffer, align_up(move->unit_bytes, 2 * MIB), MADV_HUGEPAGE) < 0 ? last_error()
	                                                                               : through_buffer(move, buffer);
}

static int write_vector(const struct move *move)
{
	struct iovec pieces[16];
	AUTO_FREE char *buffer = must(aligned_alloc(BLOCK_BYTES, move->unit_bytes));
	for (size_t i = 0, piece = move->unit_bytes / COUNT(pieces); i < COUNT(pieces); i++)
		pieces[i] = (struct iovec){ buffer + i * piece, piece };

	for (uint64_t at = 0; at < move->total_bytes; at += move->unit_bytes)
		if (fill(move, buffer, move->unit_bytes, at) < 0 ||
		    writev(move->out_fd, pieces, COUNT(pieces)) != (ssize_t)move->unit_bytes)
			return last_error();
	return 0;
}

static int map_write(const struct move *move)
{
	char *source = mmap(NULL, move->total_bytes, PROT_READ, MAP_SHARED, move->in_fd, 0);
	int r = source == MAP_FAILED ? last_error() : 0;
	for (uint64_t at = 0; at < move->total_bytes && r >= 0; at += move->unit_bytes)
		r = pwrite_all(move->out_fd, source + at, move->unit_bytes, at);
	munmap(source, move->total_bytes);
	return r;
}

static void *copy_past_cache(void *to, const void *from, size_t length)
{
#ifdef __SSE2__
	for (size_t i = 0; i < length / 16; i++) {
		if (i % 4 == 0)
			__builtin_prefetch((const __m128i *)from + i + 32, 0, 0);
		_mm_stream_si128((__m128i *)to + i, _mm_load_si128((const __m128i *)from + i));
	}
	_mm_sfence();
	return to;
#else
	return memcpy(to, from, length);
#endif
}

/* A pipe cannot be mapped, so it is read into a buffer first. */
static int into_mapping(const struct move *move, void *(*copy)(void *, const void *, size_t))
{
	AUTO_FREE char *buffer = must(aligned_alloc(BLOCK_BYTES, move->unit_bytes));
	char *target = mmap(NULL, move->total_bytes, PROT_WRITE, MAP_SHARED, move->out_fd, 0);
	char *source = move->from_pipe ? NULL : mmap(NULL, move->total_bytes, PROT_READ, MAP_SHARED, move->in_fd, 0);
	int r = target == MAP_FAILED || source == MAP_FAILED ? last_error() : 0;

	for (uint64_t at = 0; at < move->total_bytes && r >= 0; at += move->unit_bytes) {
		r = source ? 0 : fill(move, buffer, move->unit_bytes, at);
		copy(target + at, source ? source + at : buffer, move->unit_bytes);
	}
	munmap(target, move->total_bytes);
	if (source)
		munmap(source, move->total_bytes);
	return r;
}

static int map_copy(const struct move *move)
{
	return into_mapping(move, memcpy);
}

static int map_stream(const struct move *move)
{
	return into_mapping(move, copy_past_cache);
}

static int splice_out(int pipe_fd, int out_fd, uint64_t length)
{
	for (ssize_t n; length > 0; length -= n)
		if ((n = splice(pipe_fd, NULL, out_fd, NULL, length, SPLICE_F_MOVE)) <= 0)
			return last_error();
	return 0;
}

static int splice_straight(const struct move *move)
{
	return splice_out(move->in_fd, move->out_fd, move->total_bytes);
}

static int via_private_pipe(const struct move *move, char *buffer)
{
	int ends[2];
	if (pipe(ends) < 0)
		return last_error();
	AUTO_CLOSE int out_fd = ends[0], in_fd = ends[1];
	int r = fcntl(in_fd, F_SETPIPE_SZ, move->unit_bytes) < 0 ? last_error() : 0;

	for (uint64_t at = 0; at < move->total_bytes && r >= 0;) {
		r = buffer ? fill(move, buffer, move->unit_bytes, at) : 0;
		ssize_t n = buffer ? vmsplice(in_fd, &(struct iovec){ buffer, move->unit_bytes }, 1, 0)
		                   : splice(move->in_fd, NULL, in_fd, NULL, move->unit_bytes, SPLICE_F_MOVE);
		r = n <= 0 ? last_error() : r ?: splice_out(out_fd, move->out_fd, n);
		at += n;
	}
	return r;
}

static int splice_private(const struct move *move)
{
	return via_private_pipe(move, NULL);
}

static int read_vmsplice(const struct move *move)
{
	AUTO_FREE char *buffer = must(aligned_alloc(BLOCK_BYTES, move->unit_bytes));
	return via_private_pipe(move, buffer);
}

static int send_file(const struct move *move)
{
	for (off_t at = 0; (uint64_t)at < move->total_bytes;)
		if (sendfile(move->out_fd, move->in_fd, &at, move->unit_bytes) <= 0)
			return last_error();
	return 0;
}

static int copy_range(const struct move *move)
{
	for (loff_t at = 0; (uint64_t)at < move->total_bytes;)
		if (copy_file_range(move->in_fd, &at, move->out_fd, NULL, move->unit_bytes, 0) <= 0)
			return last_error();
	return 0;
}

/* Gives the index of the buffer that is free again. */
static int reap(struct io_uring *ring, size_t unit_bytes)
{
	struct io_uring_cqe *done;
	int r = io_uring_wait_cqe(ring, &done);
	if (r < 0)
		return r;
	r = done->res < 0 ? done->res : (size_t)done->res == unit_bytes ? (int)done->user_data : -EIO;
	io_uring_cqe_seen(ring, done);
	return r;
}

static int uring_write(const struct move *move)
{
	enum {
		DEPTH = 8
	};
	struct io_uring ring;
	AUTO_FREE char *buffers = must(aligned_alloc(BLOCK_BYTES, DEPTH * move->unit_bytes));
	int r = io_uring_queue_init(DEPTH, &ring, 0);
	if (r < 0)
		return r;

	uint64_t count = move->total_bytes / move->unit_bytes;
	for (uint64_t i = 0; i < count + DEPTH && r >= 0; i++) {
		int index = r = i < DEPTH ? (int)i : reap(&ring, move->unit_bytes);
		char *buffer = buffers + MAX(index, 0) * move->unit_bytes;
		if (r < 0 || i >= count || (r = fill(move, buffer, move->unit_bytes, i * move->unit_bytes)) < 0)
			continue;
		struct io_uring_sqe *entry = must(io_uring_get_sqe(&ring));
		io_uring_prep_write(entry, move->out_fd, buffer, move->unit_bytes, i * move->unit_bytes);
		entry->user_data = index;
		r = io_uring_submit(&ring);
	}
	io_uring_queue_exit(&ring);
	return MIN(r, 0);
}

struct team {
	const struct move *move;
	pthread_mutex_t mutex; /* a pipe must be read in turn */
	uint64_t next;
	atomic_int error;
};

static void *team_member(void *argument)
{
	struct team *team = argument;
	const struct move *move = team->move;
	AUTO_FREE char *buffer = must(aligned_alloc(BLOCK_BYTES, move->unit_bytes));

	for (uint64_t at = 0; at < move->total_bytes && !team->error;) {
		pthread_mutex_lock(&team->mutex);
		at = TAKE(team->next, team->next + move->unit_bytes);
		int r = at < move->total_bytes && move->from_pipe ? fill(move, buffer, move->unit_bytes, at) : 0;
		pthread_mutex_unlock(&team->mutex);
		if (at < move->total_bytes && r >= 0)
			r = (move->from_pipe ? 0 : fill(move, buffer, move->unit_bytes, at))
			            ?: pwrite_all(move->out_fd, buffer, move->unit_bytes, at);
		if (r < 0)
			team->error = r;
	}
	return NULL;
}

static int threaded(const struct move *move)
{
	struct team team = { move, PTHREAD_MUTEX_INITIALIZER };
	threads_run(move->threads, team_member, &team);
	return team.error;
}

const struct pattern patterns[] = {
	{ "read+write 1K", read_write, KIB },
	{ "read+write 4K", read_write, 4 * KIB },
	{ "read+write 64K", read_write, 64 * KIB },
	{ "read+write 256K", read_write, 256 * KIB },
	{ "read+write 1M", read_write, MIB },
	{ "read+write 16M", read_write, 16 * MIB },
	{ "aligned buffer 256K", read_write_aligned, 256 * KIB },
	{ "huge-page buffer 2M", read_write_huge, 2 * MIB },
	{ "writev 16x16K", write_vector, 256 * KIB },
	{ "mmap+write", map_write, MIB, NEEDS_FILE },
	{ "mmap+memcpy", map_copy, 256 * KIB, NEEDS_SIZE },
	{ "mmap+non-temporal", map_stream, 256 * KIB, NEEDS_SIZE },
	{ "splice straight 64K", splice_straight, 64 * KIB, NEEDS_PIPE | SIZES_PIPE },
	{ "splice straight 1M", splice_straight, MIB, NEEDS_PIPE | SIZES_PIPE },
	{ "splice private 64K", splice_private, 64 * KIB, SIZES_PIPE },
	{ "splice private 256K", splice_private, 256 * KIB, SIZES_PIPE },
	{ "splice private 1M", splice_private, MIB, SIZES_PIPE },
	{ "read+vmsplice 256K", read_vmsplice, 256 * KIB },
	{ "sendfile", send_file, 16 * MIB, NEEDS_FILE },
	{ "copy_file_range", copy_range, 16 * MIB, NEEDS_FILE },
	{ "O_DIRECT 1M", read_write_aligned, MIB, NEEDS_O_DIRECT },
	{ "O_DIRECT 1M, 4 threads", threaded, MIB, NEEDS_O_DIRECT, 4 },
	{ "io_uring 256K", uring_write, 256 * KIB },
	{ "io_uring O_DIRECT 1M", uring_write, MIB, NEEDS_O_DIRECT },
	{ "2 threads 256K", threaded, 256 * KIB, 0, 2 },
	{ "4 threads 256K", threaded, 256 * KIB, 0, 4 },
	{ 0 },
};
