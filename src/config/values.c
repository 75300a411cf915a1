/* How each type of value in the config file is read and shown. */
#include <ctype.h>
#include <stddef.h>

#include "base/text.h"
#include "base/units.h"
#include "config/dsn.h"
#include "config/settings.h"

uint64_t disk_size_bytes(struct disk_size size, uint64_t filesystem_bytes)
{
	if (size.millionths == UNLIMITED)
		return size.bytes;
	return MIN(size.bytes, (uint64_t)((long double)filesystem_bytes * size.millionths / 1000000));
}

/* Copies one word without its quotes and backslashes, and moves both cursors past it. False if a quote is left open. */
static bool copy_word(const char **in, char **out)
{
	char quote = '\0';
	for (; **in && (quote || !isblank((unsigned char)**in)); (*in)++) {
		char character = **in;
		if (character == quote) {
			quote = '\0';
		} else if (!quote && (character == '"' || character == '\'')) {
			quote = character;
		} else {
			if (character == '\\' && quote != '\'' && (*in)[1])
				(*in)++;
			*(*out)++ = **in;
		}
	}
	*(*out)++ = '\0';
	return !quote;
}

char **command_split(const char *text)
{
	/* One block holds the pointers and then the words, so that one free() releases both. */
	size_t length = strlen(text), slots = length / 2 + 2, count = 0;
	AUTO_FREE char **words = must(calloc(1, slots * sizeof(char *) + length + 1));
	char *out = (char *)(words + slots);

	for (text += strspn(text, " \t"); *text; text += strspn(text, " \t")) {
		words[count++] = out;
		if (!copy_word(&text, &out))
			return NULL;
	}
	return TAKE(words, NULL);
}

static char *number_complaint(enum quantity_status status, const struct setting *setting, const char *text)
{
	static const char *const examples[] = {
		[TYPE_DISK_SIZE] = "a size such as 500M, 3G or 10%",
		[TYPE_SIZE] = "a size such as 512K or 16M",
		[TYPE_DURATION] = "a time such as 30s, 10min or 7d",
		[TYPE_COUNT] = "a whole number, or infinity",
	};

	switch (status) {
	case QUANTITY_NO_UNIT:
		if (setting->type == TYPE_DISK_SIZE && strtod(text, NULL) <= 100)
			return text_format("has no unit; write %sG or %s%%", text, text);
		if (setting->type == TYPE_DURATION)
			return text_format("has no unit; write %ss, %smin or %sd", text, text, text);
		return text_format("has no unit; write %sM, or %sB for bytes", text, text);
	case QUANTITY_AMBIGUOUS: {
		int length = strcspn(text, "M");
		return text_format("could mean months, as in systemd, or minutes; write %.*smonth%s or %.*smin%s",
		                   length, text, text + length + 1, length, text, text + length + 1);
	}
	case QUANTITY_NEGATIVE:
		return text_format("is negative; write %s", examples[setting->type]);
	case QUANTITY_TOO_LARGE:
		return text_format("is too large; write %s", examples[setting->type]);
	default:
		return text_format("is not understood; write %s", examples[setting->type]);
	}
}

static char *apply_number(const struct setting *setting, const char *text, uint64_t *field)
{
	uint64_t value = 0;
	enum quantity_status status;
	struct label minimum;
	if (setting->type == TYPE_DURATION) {
		status = duration_parse(text, &value);
		minimum = duration_label(setting->minimum);
	} else if (setting->type == TYPE_SIZE) {
		status = size_parse(text, &value);
		minimum = size_label(setting->minimum);
	} else {
		status = count_parse(text, &value);
		snprintf(minimum.text, sizeof(minimum.text), "%" PRIu64, setting->minimum);
	}

	if (status != QUANTITY_VALID)
		return number_complaint(status, setting, text);
	if (setting->maximum && (value < setting->minimum || value > setting->maximum))
		return text_format("is out of range; write a size from %s to %s", minimum.text,
		                   size_label(setting->maximum).text);
	if (value < setting->minimum)
		return text_format("is too small; write at least %s, or infinity", minimum.text);
	*field = value;
	return NULL;
}

static char *apply_disk_size(const struct setting *setting, const char *text, struct disk_size *field)
{
	bool is_floor = setting->offset == offsetof(struct settings, keep_free);
	struct disk_size size = { .bytes = UNLIMITED, .millionths = UNLIMITED };
	enum quantity_status status = QUANTITY_VALID;

	if (is_floor && strcasecmp(text, "auto") == 0)
		size = (struct disk_size){ .bytes = 10 * GIB, .millionths = 100000 };
	else if (text_ends_with(text, "%"))
		status = percent_parse(text, &size.millionths);
	else
		status = size_parse(text, &size.bytes);
	if (status == QUANTITY_VALID && is_floor && size.bytes == UNLIMITED && size.millionths == UNLIMITED)
		status = QUANTITY_TOO_LARGE;
	if (status != QUANTITY_VALID)
		return number_complaint(status, setting, text);

	/* As in systemd, MaxUse=0 turns the limit off. */
	if (setting->limits == LIMIT_USE && (size.bytes == 0 || size.millionths == 0))
		size = (struct disk_size){ .bytes = UNLIMITED, .millionths = UNLIMITED };
	*field = size;
	return NULL;
}

static bool find_word(const char *const *words, const char *text, uint64_t *ret_index)
{
	for (size_t i = 0; words[i]; i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*ret_index = i;
			return true;
		}
	}
	return false;
}

static char *apply_switch(const char *text, uint64_t *field)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1", NULL };

	uint64_t index;
	if (!find_word(words, text, &index))
		return text_copy("is not understood; write yes or no");
	*field = index % 2;
	return NULL;
}

static char *apply_choice(const struct setting *setting, const char *text, uint64_t *field)
{
	const char *const *choices = setting->choices;
	if (find_word(choices, text, field))
		return NULL;

	char *complaint = text_format("is not understood; write %s", choices[0]);
	for (size_t i = 1; choices[i]; i++) {
		if (choices[i + 1])
			text_append(&complaint, ", %s", choices[i]);
		else
			text_append(&complaint, " or %s", choices[i]);
	}
	return complaint;
}

struct text_list folders_split(const char *text)
{
	struct text_list folders = { 0 };
	for (const char *start = text ?: ""; *(start += strspn(start, ": \t"));) {
		size_t length = 0;
		while (start[length] && start[length] != ':' &&
		       !(strchr(" \t", start[length]) && strchr("/:", start[length + strspn(start + length, " \t")])))
			length++;
		text_list_add(&folders, "%.*s", (int)length, start);
		start += length;
	}
	return folders;
}

static bool are_absolute(const char *text)
{
	AUTO(text_list_free) struct text_list folders = folders_split(text);
	FOREACH_N(folder, folders.items, folders.count)
		if (**folder != '/')
			return false;
	return true;
}

static char *apply_text(const struct setting *setting, const char *text, const char **field)
{
	if (setting->type == TYPE_FOLDERS && !are_absolute(text))
		return text_copy(
			"has a folder that is not an absolute path; start each with /, and put colons between them");
	if (*text && setting->type == TYPE_PATH && *text != '/')
		return text_copy("is not an absolute path; start it with /");
	if (setting->type == TYPE_REMOTE && (*text == '-' || strchr(text, '=') || strchr(text, '@')))
		return text_copy("may hold credentials, which would show in argument lists and records; define the "
		                 "remote in the file that UploadConfig names, and write REMOTE:BUCKET here");
	AUTO(dsn_free) struct dsn dsn = { 0 };
	if (*text && setting->type == TYPE_DSN && !dsn_parse(text, &dsn))
		return text_copy("is not understood; write it as Sentry shows it, such as https://KEY@HOST/PROJECT");
	if (*text && setting->type == TYPE_COMMAND) {
		AUTO_FREE char **words = command_split(text);
		if (!words || !words[0])
			return text_copy("is not a whole command; close its quotes");
	}
	*field = NULL;
	if (*text)
		*field = text;
	return NULL;
}

char *setting_apply(const struct setting *setting, const char *text, struct settings *settings)
{
	void *field = (char *)settings + setting->offset;
	if (!*text)
		text = setting->default_text;

	switch (setting->type) {
	case TYPE_DISK_SIZE:
		return apply_disk_size(setting, text, field);
	case TYPE_SIZE:
	case TYPE_DURATION:
	case TYPE_COUNT:
		return apply_number(setting, text, field);
	case TYPE_CHOICE:
		return apply_choice(setting, text, field);
	case TYPE_SWITCH:
		return apply_switch(text, field);
	default:
		return apply_text(setting, text, field);
	}
}

char *setting_show(const struct setting *setting, const char *text)
{
	if (setting->type == TYPE_DSN)
		return dsn_without_key(text);
	return text_copy(text);
}

static json_t *limit_to_json(uint64_t value)
{
	if (value == UNLIMITED)
		return json_string("infinity");
	return json_integer(value);
}

json_t *setting_to_json(const struct setting *setting, const struct settings *settings, uint64_t filesystem_bytes)
{
	const void *field = (const char *)settings + setting->offset;
	const uint64_t *number = field;
	const char *const *text = field;

	switch (setting->type) {
	case TYPE_DISK_SIZE:
		return limit_to_json(disk_size_bytes(*(const struct disk_size *)field, filesystem_bytes));
	case TYPE_SIZE:
	case TYPE_COUNT:
		return limit_to_json(*number);
	case TYPE_DURATION:
		if (*number == UNLIMITED)
			return limit_to_json(UNLIMITED);
		if (*number % SEC != 0)
			return json_real((double)*number / SEC);
		return json_integer(*number / SEC);
	case TYPE_CHOICE:
		return json_string(setting->choices[*number]);
	case TYPE_SWITCH:
		return json_boolean(*number);
	case TYPE_DSN: {
		AUTO_FREE char *shown = *text ? setting_show(setting, *text) : NULL;
		return value_from_text(shown);
	}
	default:
		return value_from_text(*text);
	}
}
