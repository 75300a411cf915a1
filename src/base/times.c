/* Points in time, as people write them on a command line. */
#include "base/times.h"

#include "base/clock.h"
#include "base/text.h"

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
