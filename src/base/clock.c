/* The two clocks, and points in time as text. */
#include "base/clock.h"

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

static struct tm calendar(uint64_t usec, bool local)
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

/* "+1h", "-1h" or "1h ago". */
static int relative_parse(const char *text, uint64_t now_usec, uint64_t *ret_usec)
{
	AUTO_FREE char *span = NULL;
	if (*text == '-' || *text == '+')
		span = text_copy(text + 1);
	else if (text_ends_with(text, " ago"))
		span = must(strndup(text, strlen(text) - strlen(" ago")));
	else
		return -EINVAL;

	uint64_t usec;
	if (duration_parse(span, &usec) != QUANTITY_VALID)
		return -EINVAL;
	if (*text == '+')
		*ret_usec = add_or_max(now_usec, usec);
	else
		*ret_usec = sub_or_zero(now_usec, usec);
	return 0;
}

/* Turns the fields into a time, in the zone that the rest of the text names. */
static int zone_apply(struct tm tm, const char *zone, uint64_t *ret_usec)
{
	if (*zone == '.')
		zone += strspn(zone, ".0123456789");
	zone += strspn(zone, " ");

	struct tm offset = { 0 };
	if (*zone && strcasecmp(zone, "UTC") != 0) {
		const char *end = strptime(zone, "%z", &offset);
		if (!end || *end)
			return -EINVAL;
	}

	int day = tm.tm_mday;
	tm.tm_isdst = -1;
	time_t seconds;
	if (*zone)
		seconds = timegm(&tm) - offset.tm_gmtoff;
	else
		seconds = mktime(&tm);
	if (tm.tm_mday != day)
		return -EINVAL; /* February 30 */
	*ret_usec = MAX(seconds, 0) * SEC;
	return 0;
}

int time_parse(const char *text, uint64_t now_usec, uint64_t *ret_usec)
{
	static const char *const days[] = { "yesterday", "today", "tomorrow" };
	static const char *const formats[] = {
		"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%a %Y-%m-%d %H:%M:%S",
		"%Y-%m-%dT%H:%M",    "%Y-%m-%d %H:%M",    "%Y%m%dT%H%M%S",
		"%Y-%m-%d",          "%H:%M:%S",          "%H:%M",
	};

	uint64_t seconds = now_usec / SEC;
	if (strcasecmp(text, "now") == 0 ||
	    (*text == '@' && text_to_number(text + 1, &seconds) && seconds < INT64_MAX / SEC)) {
		*ret_usec = seconds * SEC;
		return 0;
	}

	struct tm midnight = calendar(now_usec, true);
	midnight.tm_hour = midnight.tm_min = midnight.tm_sec = 0;
	for (int i = 0; i < (int)COUNT(days); i++)
		if (strcasecmp(text, days[i]) == 0) {
			midnight.tm_mday += i - 1;
			midnight.tm_isdst = -1;
			*ret_usec = mktime(&midnight) * SEC;
			return 0;
		}

	FOREACH(format, formats) {
		struct tm tm = midnight;
		const char *zone = strptime(text, *format, &tm);
		if (zone && zone_apply(tm, zone, ret_usec) >= 0)
			return 0;
	}
	return relative_parse(text, now_usec, ret_usec);
}
