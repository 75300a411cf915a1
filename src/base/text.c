/* Strings: building them, taking them apart, and making untrusted ones safe to store or show. */
#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>

static __attribute__((format(printf, 1, 0))) char *format_list(const char *format, va_list arguments)
{
	char *text;
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	return must(text);
}

char *text_format(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = format_list(format, arguments);
	va_end(arguments);
	return text;
}

char *text_copy(const char *text)
{
	return must(strdup(text));
}

char *text_copy_or_null(const char *text)
{
	if (!text)
		return NULL;
	return text_copy(text);
}

void text_replace(char **text, const char *value)
{
	AUTO_FREE char *old = *text;
	*text = text_copy_or_null(value);
}

char *text_one_line(const char *text)
{
	char *line = text_printable_lines(text);
	for (char *line_break = line; (line_break = strchr(line_break, '\n'));)
		*line_break = ' ';
	return line;
}

void text_list_add(struct text_list *list, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	*APPEND(list->items, list->count) = format_list(format, arguments);
	va_end(arguments);
}

void text_list_free(struct text_list *list)
{
	FOREACH_N(item, list->items, list->count)
		free(*item);
	free(list->items);
	*list = (struct text_list){ 0 };
}

void text_append(char **text, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *more = format_list(format, arguments);
	va_end(arguments);

	size_t length = strlen(*text ?: ""), more_bytes = strlen(more) + 1;
	*text = must(realloc(*text, length + more_bytes));
	memcpy(*text + length, more, more_bytes);
}

void text_set(char **text, const char *format, ...)
{
	AUTO_FREE char *old = *text;
	va_list arguments;
	va_start(arguments, format);
	*text = format_list(format, arguments);
	va_end(arguments);
}

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);
	if (strncmp(text, prefix, length) != 0)
		return NULL;
	return text + length;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && streq(text + length - suffix_length, suffix);
}

bool words_have(const char *list, const char *word, size_t length)
{
	for (const char *item = list ?: ""; *item; item += strspn(item, " ")) {
		size_t item_length = strcspn(item, " ");
		if (item_length == length && strncmp(item, word, length) == 0)
			return true;
		item += item_length;
	}
	return false;
}

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);
	while (length > 0 && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text;
}

bool text_to_number(const char *text, uint64_t *ret)
{
	if (!*text || text[strspn(text, "0123456789")])
		return false;
	errno = 0;
	uint64_t value = strtoull(text, NULL, 10);
	if (errno)
		return false;
	*ret = value;
	return true;
}

const char *text_field(const char *text, const char *key)
{
	for (const char *line = text; line && *line; line = text_after(strchrnul(line, '\n'), "\n")) {
		const char *value = text_after(line, key);
		if (value)
			return value + strspn(value, " \t");
	}
	return NULL;
}

uint64_t text_field_number(const char *text, const char *key)
{
	const char *value = text_field(text, key);
	if (!value || !isdigit((unsigned char)*value))
		return UNKNOWN;
	return strtoull(value, NULL, 10);
}

/* The length of the character at text, or 0 if it is not well-formed UTF-8. */
static size_t decode_utf8(const unsigned char *text, uint32_t *ret)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };

	*ret = text[0];
	if (text[0] < 0x80)
		return 1;
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;

	size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
	uint32_t code = text[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	*ret = code;
	bool is_surrogate = code >= 0xd800 && code < 0xe000;
	if (code < smallest[length] || code > 0x10ffff || is_surrogate)
		return 0;
	return length;
}

static bool is_escape(const char *text)
{
	return text[0] == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
	       isxdigit((unsigned char)text[3]);
}

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

enum purpose {
	FOR_STORAGE,
	FOR_ONE_LINE,
	FOR_LINES
};

static bool needs_escape(const char *text, uint32_t code, enum purpose purpose)
{
	if (purpose == FOR_STORAGE)
		return is_escape(text);
	if (purpose == FOR_LINES && code == '\n')
		return false;
	return is_control(code);
}

static char *escape(const char *text, enum purpose purpose)
{
	char *escaped = must(malloc(strlen(text) * 4 + 1)), *out = escaped;
	while (*text) {
		uint32_t code;
		size_t length = decode_utf8((const unsigned char *)text, &code);
		if (length == 0 || needs_escape(text, code, purpose)) {
			out += sprintf(out, "\\x%02x", (unsigned char)*text++);
		} else {
			out = mempcpy(out, text, length);
			text += length;
		}
	}
	*out = '\0';
	return escaped;
}

char *text_escape(const char *text)
{
	return escape(text, FOR_STORAGE);
}

char *text_printable(const char *text)
{
	return escape(text, FOR_ONE_LINE);
}

char *text_printable_lines(const char *text)
{
	return escape(text, FOR_LINES);
}

char *text_unescape(const char *text)
{
	char *plain = text_copy(text), *out = plain;
	while (*text) {
		if (is_escape(text)) {
			*out++ = strtol((char[]){ text[2], text[3], '\0' }, NULL, 16);
			text += 4;
		} else {
			*out++ = *text++;
		}
	}
	*out = '\0';
	return plain;
}

/* Edits that turn a into b, ignoring case; swapping two neighbours counts as one. */
static size_t edit_distance(const char *a, const char *b)
{
	enum {
		LONGEST = 32
	};
	size_t rows = strlen(a), columns = strlen(b);
	if (rows > LONGEST || columns > LONGEST)
		return SIZE_MAX;

	size_t cost[LONGEST + 1][LONGEST + 1];
	for (size_t i = 0; i <= rows; i++)
		for (size_t j = 0; j <= columns; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			size_t replace = cost[i - 1][j - 1] + (strncasecmp(a + i - 1, b + j - 1, 1) != 0);
			cost[i][j] = MIN(replace, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t length = strlen(candidate), most = 1 + length / 4, given = strlen(suggestion->word);
	if (MAX(length, given) - MIN(length, given) > most)
		return;

	size_t distance = edit_distance(suggestion->word, candidate);
	if (distance <= most && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
