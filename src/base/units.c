/* Sizes, durations and signals, as people write and read them. */
#include "base/units.h"

#include <ctype.h>
#include <signal.h>

#include "base/text.h"

struct unit {
	const char *names; /* between spaces; the first is the one that is printed */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "E EB EiB", GIB << 30 }, { "P PB PiB", GIB << 20 }, { "T TB TiB", GIB << 10 }, { "G GB GiB Gi", GIB },
	{ "M MB MiB Mi", MIB },    { "K KB KiB Ki", KIB },    { "B byte bytes", 1 },     { 0 },
};

static const struct unit duration_units[] = {
	{ "y year years", 31557600 * SEC },
	{ "month months", 2629800 * SEC },
	{ "w week weeks", 7 * DAY },
	{ "d day days", DAY },
	{ "h hr hour hours", HOUR },
	{ "min m mins minute minutes", MINUTE },
	{ "s sec secs second seconds", SEC },
	{ "ms msec", MSEC },
	{ "us usec", 1 },
	{ 0 },
};

static const struct unit percent_units[] = { { "%", 10000 }, { 0 } };

static uint64_t unit_factor(const struct unit *unit, const char *word, size_t length)
{
	for (; unit->names; unit++)
		for (const char *name = unit->names; *name; name += strspn(name, " ")) {
			size_t name_length = strcspn(name, " ");
			if (name_length == length && strncasecmp(name, word, length) == 0)
				return unit->factor;
			name += name_length;
		}
	return 0;
}

/* Reads one "NUMBER UNIT" and moves the cursor past it. */
static int term_parse(const char **cursor, const struct unit *units, uint64_t *ret)
{
	const char *p = *cursor + (**cursor == '+');
	if (*p == '-')
		return -EDOM;
	if (!isdigit((unsigned char)p[*p == '.']))
		return -EINVAL;

	long double value = 0, scale = 1;
	for (; isdigit((unsigned char)*p); p++)
		value = value * 10 + (*p - '0');
	if (*p == '.')
		for (p++; isdigit((unsigned char)*p); p++)
			value += (*p - '0') * (scale /= 10);

	p += strspn(p, " \t");
	size_t length = strcspn(p, " \t0123456789");
	if (!*p && value > 0)
		return -ENODATA;
	uint64_t factor = *p ? unit_factor(units, p, length) : 1;
	if (factor == 0)
		return -EINVAL;
	if (value * factor >= (long double)INT64_MAX)
		return -ERANGE;

	*ret = value * factor + 0.5L;
	*cursor = p + length + strspn(p + length, " \t");
	return 0;
}

/* "1h 30min" adds up. "1G 5M" is more likely a slip, so sizes have one term. */
static int quantity_parse(const char *text, const struct unit *units, uint64_t *ret)
{
	if (strcasecmp(text, "infinity") == 0) {
		*ret = UNLIMITED;
		return 0;
	}

	uint64_t total = 0;
	do {
		uint64_t term;
		int r = term_parse(&text, units, &term);
		if (r < 0)
			return r;
		total += term;
		if (total > INT64_MAX)
			return -ERANGE;
	} while (*text && units == duration_units);

	if (*text)
		return -EINVAL;
	*ret = total;
	return 0;
}

int size_parse(const char *text, uint64_t *ret_bytes)
{
	return quantity_parse(text, size_units, ret_bytes);
}

int duration_parse(const char *text, uint64_t *ret_usec)
{
	return quantity_parse(text, duration_units, ret_usec);
}

int percent_parse(const char *text, uint64_t *ret_millionths)
{
	uint64_t value;
	int r = quantity_parse(text, percent_units, &value);
	if (r < 0)
		return r;
	if (value > 1000000)
		return -ERANGE;
	*ret_millionths = value;
	return 0;
}

static struct label quantity_label(uint64_t value, const struct unit *unit)
{
	struct label label = { "0" };
	if (value == UNLIMITED)
		return (struct label){ "infinity" };
	if (value == 0)
		return label;

	while (unit->factor > value)
		unit++;
	snprintf(label.text, sizeof(label.text), "%.*f%.*s", value % unit->factor != 0, (double)value / unit->factor,
	         (int)strcspn(unit->names, " "), unit->names);
	return label;
}

struct label size_label(uint64_t bytes)
{
	return quantity_label(bytes, size_units);
}

struct label duration_label(uint64_t usec)
{
	return quantity_label(usec, &duration_units[3]); /* "30d" reads better than "4.3w" */
}

struct label signal_label(uint64_t number)
{
	struct label label = { "unknown signal" };
	const char *name = number < NSIG ? sigabbrev_np(number) : NULL;
	if (name && number > 0)
		snprintf(label.text, sizeof(label.text), "SIG%s", name);
	else if (number > 0 && number != UNKNOWN)
		snprintf(label.text, sizeof(label.text), "signal %" PRIu64, number);
	return label;
}

int signal_parse(const char *text)
{
	uint64_t number;
	if (text_to_number(text, &number))
		return number > 0 && number < NSIG ? (int)number : -ERANGE;

	if (strncasecmp(text, "SIG", 3) == 0)
		text += 3;
	for (int candidate = 1; candidate < NSIG; candidate++)
		if (strcasecmp(text, sigabbrev_np(candidate) ?: "?") == 0)
			return candidate;
	return -EINVAL;
}
