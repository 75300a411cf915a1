/* The store's locks, as open file description locks on single bytes. */
#include "store/lock.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

static uint64_t lock_offset(enum lock_kind kind, const char *name)
{
	assert(kind < LOCK_CLAIMS_OFFSET >> LOCK_KIND_BITS);
	return (uint64_t)kind << LOCK_KIND_BITS | hash_text(name) >> 6;
}

int lock_take(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
              uint64_t timeout_usec)
{
	return lock_byte(lock, &store->lock_fd, F_WRLCK, lock_offset(kind, name), timeout_usec);
}

int lock_share(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
               uint64_t timeout_usec)
{
	return lock_byte(lock, &store->lock_fd, F_RDLCK, lock_offset(kind, name), timeout_usec);
}

int lock_take_job(struct lock *lock, const struct store *store, const char *step, const char *hook, const char *id,
                  uint64_t timeout_usec)
{
	AUTO_FREE char *name = text_format("%s/%s/%s", step, hook ?: "", id);
	return lock_take(lock, store, LOCK_JOB, name, timeout_usec);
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
