/*
 * Buffered writes spend their time on getting new pages for the cache, which is fast on some machines and slow on
 * others. O_DIRECT needs no pages, but goes at the disk's speed. So a file starts with buffered writes, measures its
 * speed as it goes, and changes over whenever the other mode was faster when last measured.
 */
#include "store/write_mode.h"

#include "base/io.h"

#define MIN_DIRECT_BYTES (32 * MIB)
#define MEASURE_USEC (25 * MSEC)

/* A disk that has not been tried counts as a fast one that stalls once, as a throttled one does when it is tried. */
#define UNTRIED_DISK_SPEED 4000.0
#define UNTRIED_DISK_STALL_USEC (100.0 * MSEC)

void write_mode_open(struct write_mode *mode, int file_fd, uint64_t bytes, uint64_t now_usec)
{
	*mode = WRITE_MODE_NONE;
	mode->left_bytes = bytes;
	mode->since_usec = now_usec;

	/* Elsewhere a direct write may cost as much as a buffered one. And the two must never share a block. */
	if (bytes >= MIN_DIRECT_BYTES && file_is_on_tuned_filesystem(file_fd))
		mode->direct_fd = reopen(file_fd, O_WRONLY | O_DIRECT);
}

void write_mode_avoid_cache(struct write_mode *mode)
{
	mode->is_direct = mode->direct_fd >= 0;
	mode->avoids_cache = true;
}

bool write_mode_is_direct(const struct write_mode *mode)
{
	return mode->is_direct && !mode->direct_has_failed;
}

static double expected_disk_speed(const struct write_mode *mode)
{
	if (mode->disk_speed > 0)
		return mode->disk_speed;
	double left_bytes = (double)mode->left_bytes;
	return left_bytes / (left_bytes / UNTRIED_DISK_SPEED + UNTRIED_DISK_STALL_USEC);
}

static void choose(struct write_mode *mode, uint64_t now_usec)
{
	double speed = (double)mode->since_bytes / (double)(now_usec - mode->since_usec);

	if (mode->is_direct) {
		/* The disk is judged by all its time, so the measurement goes on. */
		mode->disk_speed = speed;
		if (mode->disk_speed >= mode->cache_speed || mode->avoids_cache)
			return;
		mode->is_direct = false;
		mode->is_leaving_disk = true;
	} else if (mode->is_leaving_disk) {
		/* This time went on waiting for the last direct writes, and says nothing of the cache. */
		mode->is_leaving_disk = false;
	} else {
		/* The cache is judged by its latest speed, since that changes as cheap pages run out. */
		mode->cache_speed = (speed + (mode->cache_speed ?: speed)) / 2;
		mode->is_direct = expected_disk_speed(mode) > mode->cache_speed;
	}
	mode->since_usec = now_usec;
	mode->since_bytes = 0;
}

void write_mode_note(struct write_mode *mode, uint64_t bytes, uint64_t now_usec)
{
	if (mode->direct_fd < 0)
		return;

	pthread_mutex_lock(&mode->mutex);
	mode->since_bytes += bytes;
	mode->left_bytes = sub_or_zero(mode->left_bytes, bytes);
	if (now_usec >= mode->since_usec + MEASURE_USEC)
		choose(mode, now_usec);
	pthread_mutex_unlock(&mode->mutex);
}

void write_mode_close(struct write_mode *mode)
{
	fd_close(&mode->direct_fd);
}
