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
	{ "us usec µs μs", 1 },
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
static enum quantity_status term_parse(const char **cursor, const struct unit *units, uint64_t *ret)
{
	const char *next = text_after(*cursor, "+") ?: *cursor;
	if (*next == '-')
		return QUANTITY_NEGATIVE;
	const char *first_digit = text_after(next, ".") ?: next;
	if (!isdigit((unsigned char)*first_digit))
		return QUANTITY_NOT_UNDERSTOOD;

	long double value = 0, scale = 1;
	for (; isdigit((unsigned char)*next); next++)
		value = value * 10 + (*next - '0');
	if (*next == '.') {
		for (next++; isdigit((unsigned char)*next); next++) {
			scale /= 10;
			value += (*next - '0') * scale;
		}
	}

	/* Only 0 may stand without a unit. */
	next += strspn(next, " \t");
	if (!*next && value > 0)
		return QUANTITY_NO_UNIT;
	size_t length = strcspn(next, " \t0123456789");
	if (units == duration_units && length == 1 && *next == 'M')
		return QUANTITY_AMBIGUOUS;
	uint64_t factor = 1;
	if (*next)
		factor = unit_factor(units, next, length);
	if (factor == 0)
		return QUANTITY_NOT_UNDERSTOOD;
	if (value * factor >= (long double)INT64_MAX)
		return QUANTITY_TOO_LARGE;

	*ret = value * factor + 0.5L;
	*cursor = next + length + strspn(next + length, " \t");
	return QUANTITY_VALID;
}

/* "1h 30min" adds up. "1G 5M" is more likely a slip, so sizes have one term. */
static enum quantity_status quantity_parse(const char *text, const struct unit *units, uint64_t *ret)
{
	if (strcasecmp(text, "infinity") == 0 || (units == duration_units && strcasecmp(text, "never") == 0)) {
		*ret = UNLIMITED;
		return QUANTITY_VALID;
	}

	uint64_t total = 0;
	do {
		uint64_t term = 0;
		enum quantity_status status = term_parse(&text, units, &term);
		if (status != QUANTITY_VALID)
			return status;
		total += term;
		if (total > INT64_MAX)
			return QUANTITY_TOO_LARGE;
	} while (*text && units == duration_units);

	if (*text)
		return QUANTITY_NOT_UNDERSTOOD;
	*ret = total;
	return QUANTITY_VALID;
}

enum quantity_status size_parse(const char *text, uint64_t *ret_bytes)
{
	return quantity_parse(text, size_units, ret_bytes);
}

enum quantity_status duration_parse(const char *text, uint64_t *ret_usec)
{
	return quantity_parse(text, duration_units, ret_usec);
}

enum quantity_status percent_parse(const char *text, uint64_t *ret_millionths)
{
	uint64_t value = 0;
	enum quantity_status status = quantity_parse(text, percent_units, &value);
	if (status != QUANTITY_VALID)
		return status;
	if (value > 1000000)
		return QUANTITY_TOO_LARGE;
	*ret_millionths = value;
	return QUANTITY_VALID;
}

enum quantity_status count_parse(const char *text, uint64_t *ret)
{
	if (*text == '-')
		return QUANTITY_NEGATIVE;

	uint64_t count = UNLIMITED;
	if (strcasecmp(text, "infinity") != 0) {
		const char *digits = text_after(text, "+") ?: text;
		if (!*digits || digits[strspn(digits, "0123456789")])
			return QUANTITY_NOT_UNDERSTOOD;
		if (!text_to_number(digits, &count) || count > INT64_MAX)
			return QUANTITY_TOO_LARGE;
	}
	*ret = count;
	return QUANTITY_VALID;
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
	if (number == 0 || number == UNKNOWN)
		return label;

	if (number < NSIG && sigabbrev_np(number))
		snprintf(label.text, sizeof(label.text), "SIG%s", sigabbrev_np(number));
	else
		snprintf(label.text, sizeof(label.text), "signal %" PRIu64, number);
	return label;
}

int signal_parse(const char *text)
{
	uint64_t number;
	if (text_to_number(text, &number)) {
		if (number == 0 || number >= NSIG)
			return -ERANGE;
		return number;
	}

	if (strncasecmp(text, "SIG", 3) == 0)
		text += 3;
	for (int candidate = 1; candidate < NSIG; candidate++)
		if (strcasecmp(text, sigabbrev_np(candidate) ?: "?") == 0)
			return candidate;
	return -EINVAL;
}

struct label hash_label(uint64_t hash)
{
	struct label label;
	snprintf(label.text, sizeof(label.text), "%016" PRIx64, hash);
	return label;
}
