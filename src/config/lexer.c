/* The lines of a config file, however an editor saved them. */
#include "config/lexer.h"

#include <ctype.h>

#include "base/text.h"

/* Windows editors call UTF-16 "Unicode". */
static char *from_utf16(const uint8_t *bytes, size_t length)
{
	char *text = must(malloc(length * 2)), *out = text;
	int high = bytes[0] == 0xff;
	for (size_t i = 2; i + 1 < length; i += 2) {
		uint32_t code = bytes[i + high] << 8 | bytes[i + !high];
		if (code >= 0xd800 && code < 0xdc00 && i + 3 < length) {
			i += 2;
			code = 0x10000 + ((code & 0x3ff) << 10 | (bytes[i + high] & 3) << 8 | bytes[i + !high]);
		}
		int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		*out++ = tail ? (0xff80 >> tail) | code >> (6 * tail) : code;
		while (tail-- > 0)
			*out++ = 0x80 | (code >> (6 * tail) & 0x3f);
	}
	*out = '\0';
	return text;
}

char *lexer_normalize(const char *bytes, size_t length)
{
	/* What word processors and web pages put in place of plain characters. No replacement is longer. */
	static const char *const swaps[][2] = {
		{ "\r\n", "\n" },   { "\r", "\n" },     { "\ufeff", "" },  { "\u200b", "" },
		{ "\u00a0", " " },  { "\u202f", " " },  { "\u2018", "'" }, { "\u2019", "'" },
		{ "\u201c", "\"" }, { "\u201d", "\"" }, { "\x1a", "" },
	};

	bool utf16 = length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
	while (!utf16 && length > 0 && bytes[length - 1] == '\0')
		length--;
	if (!utf16 && memchr(bytes, '\0', length))
		return NULL;

	char *text = utf16 ? from_utf16((const uint8_t *)bytes, length) : must(strndup(bytes, length));
	char *out = text;
	for (const char *in = text; *in;) {
		const char *rest = NULL;
		for (size_t i = 0; i < COUNT(swaps) && !rest && !isprint((unsigned char)*in); i++)
			if ((rest = text_after(in, swaps[i][0])))
				out = mempcpy(out, swaps[i][1], strlen(swaps[i][1]));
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
		return (struct line){ LINE_BLANK, text, text };

	if (*text == '[') {
		if (!text_ends_with(text, "]"))
			return (struct line){ LINE_BAD_SECTION, text, text };
		text[strlen(text) - 1] = '\0';
		char *kind = text_trim(text + 1), *name = kind + strcspn(kind, " \t");
		if (*name)
			*name++ = '\0';
		return (struct line){ LINE_SECTION, kind, lexer_unquote(text_trim(name)) };
	}

	char *equals = strchr(text, '=');
	if (!equals)
		return (struct line){ LINE_BAD, text, text };
	*equals = '\0';
	return (struct line){ LINE_ASSIGNMENT, lexer_unquote(text_trim(text)), text_trim(equals + 1) };
}
