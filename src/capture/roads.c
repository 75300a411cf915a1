/* Keeps to the road that has lately been faster. The other gets a small share of the time, in short trials. */
#include "capture/roads.h"

#include "base/io.h"
#include "base/text.h"

#define LEAST_BYTES (32 * MIB) /* below this, finding out costs more than it saves */
#define TRIAL_USEC ((int64_t)(6 * MSEC))
#define TRIAL_SHARE 32
#define FIRST_LOOK_USEC ((int64_t)(24 * MSEC)) /* the first writes are slower than the rest */
#define MEMORY_USEC (100.0 * MSEC)

/* A throttle lets a burst through, and then holds every write to the file until its next slice. */
#define STALL_USEC ((int64_t)(100 * MSEC))

/* In bytes a microsecond, of all threads together. */
#define FAST_DISK_SPEED 4000.0
#define SLOW_CACHE_SPEED 1500.0

void roads_open(struct roads *roads, int file_fd, uint64_t bytes, unsigned threads)
{
	*roads = ROADS_NONE;
	roads->threads = threads;
	roads->left_bytes = bytes;
	roads->is_on_trial = true;
	roads->trial_usec = FIRST_LOOK_USEC;

	/* Elsewhere a direct write may cost as much as a buffered one. And the two must never share a block. */
	if (bytes < LEAST_BYTES || !file_is_on_tuned_filesystem(file_fd))
		return;

	AUTO_FREE char *path = text_format("/proc/self/fd/%d", file_fd);
	roads->direct_fd = MAX(-1, open_at(AT_FDCWD, path, O_WRONLY | O_DIRECT, 0));
}

enum road roads_choose(struct roads *roads)
{
	pthread_mutex_lock(&roads->mutex);
	enum road road = roads->direct_fd < 0 || roads->is_refused ? ROAD_BUFFERED : roads->current;
	pthread_mutex_unlock(&roads->mutex);
	return road;
}

bool roads_cache_is_slow(struct roads *roads)
{
	pthread_mutex_lock(&roads->mutex);
	struct pace pace = roads->paces[ROAD_BUFFERED];
	pthread_mutex_unlock(&roads->mutex);
	return pace.bytes * roads->threads < SLOW_CACHE_SPEED * pace.usec;
}

static enum road faster_road(const struct roads *roads)
{
	const struct pace *buffered = &roads->paces[ROAD_BUFFERED], *direct = &roads->paces[ROAD_DIRECT];
	return buffered->bytes * direct->usec > direct->bytes * buffered->usec ? ROAD_BUFFERED : ROAD_DIRECT;
}

/* Until it is tried, the disk counts as a fast one that stalls once in the rest of the core. */
static struct pace untried_disk(const struct roads *roads)
{
	double bytes = (double)roads->left_bytes;
	return (struct pace){ bytes, (bytes / FAST_DISK_SPEED + STALL_USEC) * roads->threads };
}

void roads_note(struct roads *roads, enum road road, uint64_t bytes, uint64_t usec)
{
	pthread_mutex_lock(&roads->mutex);
	struct pace *pace = &roads->paces[road];
	double kept = MEMORY_USEC / (MEMORY_USEC + (double)usec);
	*pace = (struct pace){ pace->bytes * kept + (double)bytes, pace->usec * kept + (double)usec };
	roads->left_bytes = sub_or_zero(roads->left_bytes, bytes);
	if (!roads->has_tried_disk)
		roads->paces[ROAD_DIRECT] = untried_disk(roads);

	/* Time on the slower road is paid for out of the trials, so a disk that stalls is left alone for long. */
	enum road faster = faster_road(roads);
	bool is_paid_for = roads->is_on_trial ? road == roads->current : road != faster;
	roads->trial_usec += is_paid_for ? -(int64_t)usec : (int64_t)usec / TRIAL_SHARE;

	if (!roads->is_on_trial && roads->trial_usec >= (roads->has_tried_disk ? TRIAL_USEC : STALL_USEC)) {
		roads->is_on_trial = true;
		roads->current = !faster;
		roads->paces[!faster] = (struct pace){ 0 };
	} else if (!roads->is_on_trial || roads->trial_usec <= 0) {
		roads->is_on_trial = false;
		roads->current = faster;
	}

	/* From its first trial on, only what was measured counts. */
	if (roads->current == ROAD_DIRECT && !TAKE(roads->has_tried_disk, true))
		roads->paces[ROAD_DIRECT] = (struct pace){ 0 };
	pthread_mutex_unlock(&roads->mutex);
}

void roads_refuse_direct(struct roads *roads)
{
	pthread_mutex_lock(&roads->mutex);
	roads->is_refused = true;
	pthread_mutex_unlock(&roads->mutex);
}

void roads_close(struct roads *roads)
{
	fd_close(&roads->direct_fd);
}
