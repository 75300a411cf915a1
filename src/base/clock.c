/* The two clocks, and points in time as text. */
#include "base/clock.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"

uint64_t clock_read(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * SEC + now.tv_nsec / 1000;
}

uint64_t clock_monotonic(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

uint64_t clock_realtime(void)
{
	return clock_read(CLOCK_REALTIME);
}

uint64_t clock_deadline(uint64_t timeout_usec)
{
	return add_or_max(clock_monotonic(), timeout_usec);
}

void clock_sleep(uint64_t usec)
{
	nanosleep(&(struct timespec){ .tv_sec = usec / SEC, .tv_nsec = usec % SEC * 1000 }, NULL);
}

struct tm calendar(uint64_t usec, bool local)
{
	struct tm tm = { 0 };
	time_t seconds = usec / SEC;
	if (local)
		localtime_r(&seconds, &tm);
	else
		gmtime_r(&seconds, &tm);
	return tm;
}

struct label time_label(uint64_t usec)
{
	struct label label;
	struct tm tm = calendar(usec, false);
	strftime(label.text, sizeof(label.text), "%Y-%m-%dT%H:%M:%SZ", &tm);
	return label;
}

struct label time_label_compact(uint64_t usec)
{
	struct label label;
	struct tm tm = calendar(usec, false);
	strftime(label.text, sizeof(label.text), "%Y%m%dT%H%M%SZ", &tm);
	return label;
}

struct label time_label_local(uint64_t usec)
{
	struct label label;
	struct tm tm = calendar(usec, true);
	strftime(label.text, sizeof(label.text), "%Y-%m-%d %H:%M:%S", &tm);
	return label;
}

struct label age_label(uint64_t usec)
{
	static const uint64_t units[] = { DAY, HOUR, MINUTE, SEC };

	uint64_t age = sub_or_zero(clock_realtime(), usec);
	FOREACH(unit, units)
		if (age >= *unit)
			return duration_label(age / *unit * *unit);
	return (struct label){ "0s" };
}

char *current_boot_id(void)
{
	/* It is kept for the storer, which asks once before it is confined. */
	static char *_Atomic kept;
	if (!kept) {
		char *id = read_line_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id");
		/* The journal writes it without dashes. */
		for (char *dash; id && (dash = strchr(id, '-'));)
			memmove(dash, dash + 1, strlen(dash));
		kept = id;
	}
	return text_copy_or_null(kept);
}
