/* The files under /run that the handler shares with other handlers and with commands. */
#include "crash/run_folder.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/ledger.h"

#include <fcntl.h>
#include <sys/stat.h>

/*
 * Each store has a range of this file, in which a capture locks the byte of the millisecond at which it began. Anyone
 * may read it, but only root can take a lock that counts.
 */
#define CAPTURES_FILE "captures"
#define RANGE_LENGTH (UINT64_C(1) << 40)
#define RANGE_COUNT (UINT64_C(1) << 22)
#define MAX_CAPTURES_AT_ONCE 4096
#define AWAITED_USEC (10 * SEC)

#define WAITING_FILE "waiting"
#define WAITING_PLACES 64
#define FAILURES_FOLDER "failures"

int run_file_open(const char *name, int flags, mode_t mode)
{
	AUTO_FREE char *path = text_format(RUN_FOLDER "/%s", name);
	int fd = open_at(AT_FDCWD, path, flags & ~O_CREAT, 0);
	if (fd != -ENOENT || !(flags & O_CREAT))
		return fd;

	/* The modes are set whatever the umask. */
	for (char *slash = path + strlen(RUN_FOLDER); slash; slash = strchr(slash + 1, '/')) {
		AUTO_FREE char *folder = must(strndup(path, slash - path));
		if (mkdir(folder, 0755) >= 0)
			chmod(folder, 0755);
	}
	fd = open_at(AT_FDCWD, path, flags, mode);
	fchmod(fd, mode);
	return fd;
}

uint64_t run_store_key(const struct settings *settings)
{
	size_t length = strlen(settings->directory);
	while (length > 1 && settings->directory[length - 1] == '/')
		length--;
	return hash_bytes(HASH_START, settings->directory, length);
}

static uint64_t offset_of(const struct settings *settings, uint64_t monotonic_usec)
{
	return run_store_key(settings) % RANGE_COUNT * RANGE_LENGTH + monotonic_usec / MSEC;
}

int capture_announce(const struct settings *settings)
{
	int fd = run_file_open(CAPTURES_FILE, O_RDWR | O_CREAT, 0644);
	uint64_t offset = offset_of(settings, clock_monotonic());
	for (unsigned earlier = 0; earlier < MAX_CAPTURES_AT_ONCE; earlier++)
		if (lock_byte(&(struct lock){ 0 }, &fd, F_WRLCK, offset - earlier, 0) != -EAGAIN)
			break;
	return fd;
}

static bool has_capture(int fd, uint64_t first_offset, uint64_t last_offset)
{
	struct ledger ledger = { .fd = fd,
		                 .first_offset = first_offset,
		                 .slot_count = sub_or_zero(last_offset + 1, first_offset),
		                 .slot_length = 1 };
	struct claim_totals captures;
	return ledger_sum(ledger, 0, &captures) >= 0 && captures.total > 0;
}

bool captures_await_records(const struct settings *settings)
{
	AUTO_CLOSE int fd = run_file_open(CAPTURES_FILE, O_RDONLY, 0);
	uint64_t last_offset = offset_of(settings, clock_monotonic());
	while (has_capture(fd, offset_of(settings, sub_or_zero(clock_monotonic(), AWAITED_USEC)), last_offset))
		clock_sleep(MSEC);
	return !has_capture(fd, offset_of(settings, 0), last_offset);
}

bool capture_take_waiting_place(void)
{
	struct ledger ledger = { .fd = run_file_open(WAITING_FILE, O_RDWR | O_CREAT, 0600),
		                 .first_offset = 1,
		                 .slot_count = WAITING_PLACES,
		                 .slot_length = 2 };
	return ledger_set_claim(ledger, &(struct claim){ 0 }, 1) != -EAGAIN;
}

void capture_note_failure(uint64_t received_usec, const char *reason)
{
	AUTO_FREE char *name = text_format(FAILURES_FOLDER "/%" PRIu64, received_usec);
	AUTO_CLOSE int fd = run_file_open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	write_all(fd, reason, strlen(reason));
}

char *capture_find_failure(uint64_t received_usec)
{
	AUTO_FREE char *path = text_format(RUN_FOLDER "/" FAILURES_FOLDER "/%" PRIu64, received_usec);
	return read_line_at(AT_FDCWD, path);
}
