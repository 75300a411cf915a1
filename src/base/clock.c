/* The two clocks, and points in time as text. */
#include "base/clock.h"

#include "base/text.h"

static uint64_t clock_read(clockid_t id)
{
	struct timespec now;
	clock_gettime(id, &now);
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

void clock_sleep(uint64_t usec)
{
	nanosleep(&(struct timespec){ .tv_sec = usec / SEC, .tv_nsec = usec % SEC * 1000 }, NULL);
}

static struct tm calendar(uint64_t usec, bool local)
{
	struct tm tm = { 0 };
	(local ? localtime_r : gmtime_r)(&(time_t){ usec / SEC }, &tm);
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
	uint64_t age = sub_or_zero(clock_realtime(), usec);
	uint64_t unit = age >= DAY ? DAY : age >= HOUR ? HOUR : age >= MINUTE ? MINUTE : SEC;
	return age < SEC ? (struct label){ "0s" } : duration_label(age / unit * unit);
}

static int relative_parse(const char *text, uint64_t now_usec, uint64_t *ret_usec)
{
	bool signed_form = *text == '-' || *text == '+';
	if (!signed_form && !text_ends_with(text, " ago"))
		return -EINVAL;

	AUTO_FREE char *span = signed_form ? text_copy(text + 1) : must(strndup(text, strlen(text) - 4));
	uint64_t usec;
	int r = duration_parse(span, &usec);
	if (r >= 0)
		*ret_usec = *text == '+' ? add_or_max(now_usec, usec) : sub_or_zero(now_usec, usec);
	return r;
}

/* Turns the fields into a time, in the zone that the rest of the text names. */
static int zone_apply(struct tm tm, const char *zone, uint64_t *ret_usec)
{
	if (*zone == '.')
		zone += strspn(zone, ".0123456789");
	zone += strspn(zone, " ");

	struct tm offset = { 0 };
	const char *end = !*zone || strcasecmp(zone, "UTC") == 0 ? "" : strptime(zone, "%z", &offset);
	if (!end || *end)
		return -EINVAL;

	int day = tm.tm_mday;
	tm.tm_isdst = -1;
	time_t seconds = *zone ? timegm(&tm) - offset.tm_gmtoff : mktime(&tm);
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
