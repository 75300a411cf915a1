/* The lines of a config file, however an editor saved them. */
#include "config/lexer.h"

#include <ctype.h>
#include <iconv.h>

#include "base/text.h"

/* Windows editors call UTF-16 "Unicode". NULL if it cannot be converted. */
static char *from_utf16(const char *bytes, size_t length)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return NULL;

	size_t room = 2 * length;
	AUTO_FREE char *text = must(calloc(1, room + 1));
	char *in = (char *)bytes, *out = text;
	size_t result = iconv(converter, &in, &length, &out, &room);
	iconv_close(converter);
	if (result == (size_t)-1)
		return NULL;
	return TAKE(text, NULL);
}

static char *to_utf8(const char *bytes, size_t length)
{
	if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
		return from_utf16(bytes, length);

	while (length > 0 && bytes[length - 1] == '\0')
		length--;
	if (memchr(bytes, '\0', length))
		return NULL;
	return must(strndup(bytes, length));
}

char *lexer_normalize(const char *bytes, size_t length)
{
	/* What word processors and web pages put in place of plain characters. No replacement is longer. */
	static const char *const swaps[][2] = {
		{ "\r\n", "\n" },   { "\r", "\n" },     { "\ufeff", "" },  { "\u200b", "" },
		{ "\u00a0", " " },  { "\u202f", " " },  { "\u2018", "'" }, { "\u2019", "'" },
		{ "\u201c", "\"" }, { "\u201d", "\"" }, { "\x1a", "" },
	};

	char *text = to_utf8(bytes, length);
	if (!text)
		return NULL;

	char *out = text;
	for (const char *in = text; *in;) {
		const char *rest = NULL;
		for (size_t i = 0; i < COUNT(swaps) && !rest && !isprint((unsigned char)*in); i++) {
			rest = text_after(in, swaps[i][0]);
			if (rest)
				out = mempcpy(out, swaps[i][1], strlen(swaps[i][1]));
		}
		if (rest)
			in = rest;
		else
			*out++ = *in++;
	}
	*out = '\0';
	return text;
}

/* A comment starts with # or ; at the line's start or after a blank, outside quotes. */
static void strip_comment(char *text)
{
	for (char *p = text; *p; p++) {
		bool starts_word = p == text || isspace((unsigned char)p[-1]) || strchr("]\"'", p[-1]);
		if ((*p == '#' || *p == ';') && starts_word) {
			*p = '\0';
			return;
		}
		if (*p == '\\' && p[1])
			p++;
		else if ((*p == '"' || *p == '\'') && (starts_word || p[-1] == '='))
			p = strchr(p + 1, *p) ?: p;
	}
}

char *lexer_unquote(char *value)
{
	size_t length = strlen(value);
	if (length < 2 || (*value != '"' && *value != '\'') || strchr(value + 1, *value) != value + length - 1)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

struct line lexer_line(char *text)
{
	strip_comment(text);
	text = text_trim(text);
	if (!*text)
		return (struct line){ .type = LINE_BLANK, .key = text, .value = text };

	if (*text == '[') {
		if (!text_ends_with(text, "]"))
			return (struct line){ .type = LINE_BAD_SECTION, .key = text, .value = text };
		text[strlen(text) - 1] = '\0';
		char *kind = text_trim(text + 1), *name = kind + strcspn(kind, " \t");
		if (*name)
			*name++ = '\0';
		return (struct line){ .type = LINE_SECTION, .key = kind, .value = lexer_unquote(text_trim(name)) };
	}

	char *equals = strchr(text, '=');
	if (!equals)
		return (struct line){ .type = LINE_BAD, .key = text, .value = text };
	*equals = '\0';
	return (struct line){ .type = LINE_ASSIGNMENT,
		              .key = lexer_unquote(text_trim(text)),
		              .value = text_trim(equals + 1) };
}
