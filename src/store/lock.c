/* The store's locks, as open file description locks on single bytes. */
#include "store/lock.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

int lock_range(const struct store *store, short type, uint64_t offset, uint64_t length)
{
	struct flock range = { .l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = length };
	if (TEMP_FAILURE_RETRY(fcntl(store->lock_fd, F_OFD_SETLK, &range)) >= 0)
		return 0;
	if (errno == EACCES) /* which some filesystems give for a lock that is taken */
		return -EAGAIN;
	return last_error();
}

/* The kernel names any one lock in a range, so look on both sides of it. */
int lock_sum_lengths(const struct store *store, struct range offsets, uint64_t cap, struct lock_lengths *sum)
{
	while (store->lock_fd >= 0 && range_bytes(offsets) > 0) {
		struct flock found = { .l_type = F_WRLCK, .l_start = offsets.start, .l_len = range_bytes(offsets) };
		if (TEMP_FAILURE_RETRY(fcntl(store->lock_fd, F_OFD_GETLK, &found)) < 0)
			return last_error();
		if (found.l_type == F_UNLCK || found.l_len == 0)
			break;

		sum->total += found.l_len;
		sum->capped_total += MIN((uint64_t)found.l_len, cap);
		int r = lock_sum_lengths(store, (struct range){ offsets.start, found.l_start }, cap, sum);
		if (r < 0)
			return r;
		offsets.start = found.l_start + found.l_len;
	}
	return 0;
}

static int acquire(struct lock *lock, const struct store *store, short type, uint64_t offset, uint64_t timeout_usec)
{
	uint64_t deadline = clock_monotonic() + timeout_usec;
	for (uint64_t pause_usec = 20;; pause_usec = MIN(pause_usec * 2, 2 * MSEC)) {
		int r = lock_range(store, type, offset, 1);
		if (r >= 0)
			*lock = (struct lock){ .store = store, .offset = offset };
		if (r != -EAGAIN || clock_monotonic() >= deadline)
			return r;
		clock_sleep(pause_usec);
	}
}

static uint64_t lock_offset(enum lock_kind kind, const char *name)
{
	assert(kind < LOCK_CLAIMS_OFFSET >> LOCK_KIND_BITS);
	return (uint64_t)kind << LOCK_KIND_BITS | hash_text(name) >> 6;
}

int lock_take(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
              uint64_t timeout_usec)
{
	return acquire(lock, store, F_WRLCK, lock_offset(kind, name), timeout_usec);
}

int lock_share(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
               uint64_t timeout_usec)
{
	return acquire(lock, store, F_RDLCK, lock_offset(kind, name), timeout_usec);
}

int lock_take_job(struct lock *lock, const struct store *store, const char *step, const char *hook, const char *id,
                  uint64_t timeout_usec)
{
	AUTO_FREE char *name = text_format("%s/%s/%s", step, hook ?: "", id);
	return lock_take(lock, store, LOCK_JOB, name, timeout_usec);
}

void lock_release(struct lock *lock)
{
	if (lock->store)
		lock_range(lock->store, F_UNLCK, lock->offset, 1);
	lock->store = NULL;
}

bool lock_is_held_by_anyone(enum lock_kind kind, const char *name)
{
	/* Each line ends with the first and the last byte of a lock. No other file has one at so odd an offset. */
	uint64_t offset = lock_offset(kind, name);
	AUTO_FREE char *ending = text_format(" %" PRIu64 " %" PRIu64 "\n", offset, offset), *line = NULL;
	AUTO_FILE FILE *locks = file_open(AT_FDCWD, "/proc/locks");
	for (size_t capacity = 0; locks && getline(&line, &capacity, locks) > 0;)
		if (text_ends_with(line, ending))
			return true;
	return false;
}
