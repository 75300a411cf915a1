/* MaxHold and MaxStall. A poll() with a timeout would do for the pipe, but it slows every write of the kernel's. */
#include "handler/watchdog.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"

#define INTERRUPT_EVERY_USEC (20 * MSEC)
#define MIN_GRACE_USEC (10 * SEC)

/* Only the first call counts. */
static void release(struct watchdog *watchdog)
{
	if (!atomic_compare_exchange_strong(&watchdog->released_usec, &(uint64_t){ 0 }, clock_monotonic()))
		return;

	/* The listener may not have closed its copy of a socket yet. */
	shutdown(watchdog->fd, SHUT_RDWR);
	/* Another thread may be about to read the number, so it must not come to mean some other file. */
	AUTO_CLOSE int null_fd = open_at(AT_FDCWD, "/dev/null", O_RDONLY, 0);
	if (dup2(null_fd, watchdog->fd) < 0)
		close(watchdog->fd);
	if (watchdog->listener_pid == getppid())
		kill(watchdog->listener_pid, SIGNAL_RELEASED);
}

static void wait_until(struct watchdog *watchdog, uint64_t usec)
{
	usec = MIN(usec, clock_deadline(DAY));
	pthread_cond_clockwait(&watchdog->changed, &watchdog->mutex, CLOCK_MONOTONIC,
	                       &(struct timespec){ .tv_sec = usec / SEC, .tv_nsec = usec % SEC * 1000 });
}

static enum stop wait_for_expiry(struct watchdog *watchdog)
{
	while (watchdog->running) {
		uint64_t hold_end = add_or_max(watchdog->start_usec, watchdog->max_hold_usec);
		uint64_t stall_end = add_or_max(watchdog->progress_usec, watchdog->max_stall_usec);

		if (hold_end <= stall_end && clock_monotonic() >= hold_end)
			return STOP_MAX_HOLD;
		if (clock_monotonic() >= stall_end)
			return STOP_MAX_STALL;
		wait_until(watchdog, MIN(hold_end, stall_end));
	}
	return STOP_NONE;
}

static void *watch(void *argument)
{
	struct watchdog *watchdog = argument;
	pthread_mutex_lock(&watchdog->mutex);
	watchdog->expiry = wait_for_expiry(watchdog);
	uint64_t expired_usec = clock_monotonic(), grace_usec = MAX(watchdog->max_stall_usec, MIN_GRACE_USEC);
	while (watchdog->running) {
		release(watchdog);
		pthread_kill(watchdog->watched, SIGUSR1);
		uint64_t progress_usec = watchdog->progress_usec;
		if (clock_monotonic() >= add_or_max(MAX(expired_usec, progress_usec), grace_usec)) {
			log_line(LOG_ERR, "A capture is stuck on a filesystem that does not answer, and is abandoned.");
			_exit(EXIT_FAILURE);
		}
		wait_until(watchdog, clock_deadline(INTERRUPT_EVERY_USEC));
	}
	pthread_mutex_unlock(&watchdog->mutex);
	return NULL;
}

void watchdog_start(struct watchdog *watchdog, int fd, uint64_t start_usec)
{
	*watchdog = (struct watchdog){
		.fd = fd,
		.start_usec = start_usec,
		.max_hold_usec = UNLIMITED,
		.max_stall_usec = UNLIMITED,
		.progress_usec = start_usec,
		.watched = pthread_self(),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.running = true,
	};
	signal_only_interrupts(SIGUSR1);

	int r = thread_start(&watchdog->thread, watch, watchdog);
	if (r < 0) {
		watchdog->running = false;
		log_failure(r, "MaxHold and MaxStall are not kept for this crash, for want of a thread");
	}
}

void watchdog_set_limits(struct watchdog *watchdog, uint64_t max_hold_usec, uint64_t max_stall_usec)
{
	pthread_mutex_lock(&watchdog->mutex);
	watchdog->max_hold_usec = max_hold_usec;
	watchdog->max_stall_usec = max_stall_usec;
	pthread_cond_signal(&watchdog->changed);
	pthread_mutex_unlock(&watchdog->mutex);
}

void watchdog_stop(struct watchdog *watchdog)
{
	release(watchdog);
	pthread_mutex_lock(&watchdog->mutex);
	bool was_running = TAKE(watchdog->running, false);
	pthread_cond_signal(&watchdog->changed);
	pthread_mutex_unlock(&watchdog->mutex);
	if (was_running)
		pthread_join(watchdog->thread, NULL);
}
