/* JSON objects, read and written so that a missing field, or one of the wrong type, does no harm. */
#include "base/json.h"

#include "base/io.h"
#include "base/text.h"

const char *object_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t object_number(const json_t *object, const char *key, uint64_t fallback)
{
	const json_t *value = json_object_get(object, key);
	if (!json_is_integer(value) || json_integer_value(value) < 0)
		return fallback;
	return json_integer_value(value);
}

json_t *object_child(json_t *object, const char *key)
{
	if (!json_is_object(json_object_get(object, key)))
		json_object_set_new(object, key, must(json_object()));
	return json_object_get(object, key);
}

json_t *value_from_text(const char *text)
{
	if (!text)
		return json_null();
	AUTO_FREE char *escaped = text_escape(text);
	return must(json_string_nocheck(escaped));
}

json_t *value_from_number(uint64_t number)
{
	if (number > INT64_MAX)
		return json_null();
	return must(json_integer(number));
}

void object_set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, value_from_text(text));
}

void object_set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, value_from_number(number));
}

int object_read(int fd, size_t max_bytes, json_t **ret)
{
	AUTO_FREE char *text = NULL;
	ssize_t length = read_text(fd, max_bytes + 1, &text);
	if (length < 0)
		return length;
	if ((size_t)length > max_bytes)
		return -EFBIG;

	AUTO_JSON json_t *object = json_loadb(text, length, 0, NULL);
	if (!json_is_object(object))
		return -EBADMSG;
	*ret = TAKE(object, NULL);
	return 0;
}

void object_print(const json_t *value, FILE *out)
{
	json_dumpf(value, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	fputc('\n', out);
}
