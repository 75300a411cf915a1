/* Every key of the config file, and how each type of value is read. */
#include "config/settings.h"

#include <ctype.h>
#include <stddef.h>

#include "base/text.h"
#include "base/units.h"

const char *const method_names[] = { "auto", "splice", "copy", "direct", "compress" };

#define WORDS(...)                       \
	.choices = (const char *const[]) \
	{                                \
		__VA_ARGS__, NULL        \
	}
#define AT(field) .offset = offsetof(struct settings, field)
#define PER_CRASH (SCOPE_MAIN | SCOPE_RULE)

const struct setting setting_table[] = {
	{ "Directory", "/var/lib/corecatch", SCOPE_MAIN, TYPE_PATH, AT(directory) },
	{ "KeepFree", "auto", SCOPE_MAIN, TYPE_DISK_SIZE, AT(keep_free) },
	{ "ChunkSize", "16M", PER_CRASH, TYPE_SIZE, AT(chunk_bytes), .minimum = BLOCK_BYTES, .maximum = GIB },
	{ "Method", "auto", PER_CRASH, TYPE_CHOICE, AT(method), WORDS("auto", "splice", "copy", "direct") },
	{ "Keep", "full", PER_CRASH, TYPE_CHOICE, AT(keep), WORDS("full", "stacks", "record") },
	{ "MaxSize", "infinity", PER_CRASH, TYPE_DISK_SIZE, AT(max_size) },
	{ "MaxHold", "infinity", PER_CRASH, TYPE_DURATION, AT(max_hold_usec), .minimum = MSEC },
	{ "MaxStall", "2min", PER_CRASH, TYPE_DURATION, AT(max_stall_usec), .minimum = MSEC },
	{ "CoreLimit", "auto", PER_CRASH, TYPE_CHOICE, AT(core_limit), WORDS("auto", "obey", "ignore") },
	{ "Burst", "5", PER_CRASH, TYPE_COUNT, AT(burst) },
	{ "Interval", "10min", PER_CRASH, TYPE_DURATION, AT(interval_usec) },
	{ "Release", "hold", PER_CRASH, TYPE_CHOICE, AT(release), WORDS("hold", "early") },
	{ "Compress", "yes", PER_CRASH, TYPE_SWITCH, AT(compress) },
	{ "MaxUse", "10%", SCOPE_MAIN, TYPE_DISK_SIZE, AT(max_use) },
	{ "MaxAge", "30d", PER_CRASH, TYPE_DURATION, AT(max_age_usec), .minimum = SEC },
	{ "MaxRecords", "10000", SCOPE_MAIN, TYPE_COUNT, AT(max_records), .minimum = 1 },
	{ "ReaderGroup", "", SCOPE_MAIN, TYPE_TEXT, AT(reader_group) },
	{ "DebuginfodURLs", "", SCOPE_MAIN, TYPE_TEXT, AT(debuginfod_urls) },
	{ "KubeletLogs", "/var/log", SCOPE_MAIN, TYPE_PATH, AT(kubelet_logs) },
	{ "MetricsFile", "", SCOPE_MAIN, TYPE_PATH, AT(metrics_file) },
	{ "UploadTo", "", SCOPE_MAIN, TYPE_REMOTE, AT(upload_to) },
	{ "Upload", "full", PER_CRASH, TYPE_CHOICE, AT(upload), WORDS("full", "stacks", "no") },
	{ "UploadConfig", "", SCOPE_MAIN, TYPE_PATH, AT(upload_config) },
	{ "UploadBandwidth", "infinity", SCOPE_MAIN, TYPE_SIZE, AT(upload_bytes_per_second), .minimum = KIB },
	{ "UploadRetryAfter", "1min", SCOPE_MAIN, TYPE_DURATION, AT(upload_retry_usec) },
	{ "UploadTimeout", "6h", SCOPE_MAIN, TYPE_DURATION, AT(upload_timeout_usec), .minimum = SEC },
	{ "Command", "", SCOPE_HOOK, TYPE_COMMAND, AT(command) },
	{ "User", "root", SCOPE_HOOK, TYPE_TEXT, AT(user) },
	{ "Timeout", "1min", SCOPE_HOOK, TYPE_DURATION, AT(timeout_usec), .minimum = MSEC },
	{ "RetryAfter", "1min", SCOPE_HOOK, TYPE_DURATION, AT(retry_usec) },
	{ 0 },
};

uint64_t disk_size_bytes(struct disk_size size, uint64_t filesystem_bytes)
{
	if (size.millionths == UNLIMITED)
		return size.bytes;
	return MIN(size.bytes, (uint64_t)((long double)filesystem_bytes * size.millionths / 1000000));
}

char **command_split(const char *text)
{
	/* One block holds the pointers and then the words, so that one free() releases both. */
	size_t length = strlen(text), slots = length / 2 + 2, count = 0;
	AUTO_FREE char **words = must(calloc(1, slots * sizeof(char *) + length + 1));
	char *out = (char *)(words + slots);

	while (*(text += strspn(text, " \t"))) {
		words[count++] = out;
		char quote = 0;
		for (; *text && (quote || !isblank((unsigned char)*text)); text++) {
			if (quote ? *text == quote : *text == '"' || *text == '\'')
				quote = quote ? 0 : *text;
			else if (*text == '\\' && quote != '\'' && text[1])
				*out++ = *++text;
			else
				*out++ = *text;
		}
		if (quote)
			return NULL;
		out++;
	}
	return TAKE(words, NULL);
}

static char *number_complaint(int error, const struct setting *setting, const char *text)
{
	static const char *const examples[] = {
		[TYPE_DISK_SIZE] = "a size such as 500M, 3G or 10%",
		[TYPE_SIZE] = "a size such as 512K or 16M",
		[TYPE_DURATION] = "a time such as 30s, 10min or 7d",
		[TYPE_COUNT] = "a whole number, or infinity",
	};

	if (error == -ENODATA && setting->type == TYPE_DISK_SIZE && strtod(text, NULL) <= 100)
		return text_format("has no unit; write %sG or %s%%", text, text);
	if (error == -ENODATA && setting->type == TYPE_DURATION)
		return text_format("has no unit; write %ss, %smin or %sd", text, text, text);
	if (error == -ENODATA)
		return text_format("has no unit; write %sM, or %sB for bytes", text, text);
	return text_format("%s; write %s",
	                   error == -EDOM     ? "is negative"
	                   : error == -ERANGE ? "is too large"
	                                      : "is not understood",
	                   examples[setting->type]);
}

static int count_parse(const char *text, uint64_t *ret)
{
	*ret = UNLIMITED;
	if (strcasecmp(text, "infinity") == 0 || (text_to_number(text + (*text == '+'), ret) && *ret <= INT64_MAX))
		return 0;
	if (*text == '-')
		return -EDOM;
	return text[strspn(text, "0123456789")] ? -EINVAL : -ERANGE;
}

static char *apply_number(const struct setting *setting, const char *text, uint64_t *field)
{
	uint64_t value;
	bool is_time = setting->type == TYPE_DURATION;
	int r = (is_time ? duration_parse : setting->type == TYPE_SIZE ? size_parse : count_parse)(text, &value);
	if (r < 0)
		return number_complaint(r, setting, text);

	if (setting->maximum && (value < setting->minimum || value > setting->maximum))
		return text_format("is out of range; write a size from %s to %s", size_label(setting->minimum).text,
		                   size_label(setting->maximum).text);
	if (value < setting->minimum && setting->type == TYPE_COUNT)
		return text_format("is too small; write at least %" PRIu64 ", or infinity", setting->minimum);
	if (value < setting->minimum)
		return text_format("is too small; write at least %s, or infinity",
		                   (is_time ? duration_label : size_label)(setting->minimum).text);
	*field = value;
	return NULL;
}

static char *apply_disk_size(const struct setting *setting, const char *text, struct disk_size *field)
{
	bool is_floor = streq(setting->default_text, "auto");
	struct disk_size size = { UNLIMITED, UNLIMITED };
	int r = 0;

	if (is_floor && strcasecmp(text, "auto") == 0)
		size = (struct disk_size){ 10 * GIB, 100000 };
	else if (text_ends_with(text, "%"))
		r = percent_parse(text, &size.millionths);
	else
		r = size_parse(text, &size.bytes);
	if (r >= 0 && is_floor && size.bytes == UNLIMITED && size.millionths == UNLIMITED)
		r = -ERANGE;
	if (r < 0)
		return number_complaint(r, setting, text);
	*field = size;
	return NULL;
}

static char *apply_choice(const struct setting *setting, const char *text, uint64_t *field)
{
	static const char *const switches[] = { "no", "yes", "false", "true", "off", "on", "0", "1", NULL };
	bool is_switch = setting->type == TYPE_SWITCH;
	const char *const *choices = is_switch ? switches : setting->choices;

	for (size_t i = 0; choices[i]; i++)
		if (strcasecmp(text, choices[i]) == 0) {
			*field = is_switch ? i % 2 : i;
			return NULL;
		}
	if (is_switch)
		return text_copy("is not understood; write yes or no");

	char *complaint = text_format("is not understood; write %s", choices[0]);
	for (size_t i = 1; choices[i]; i++)
		text_append(&complaint, "%s%s", choices[i + 1] ? ", " : " or ", choices[i]);
	return complaint;
}

static char *apply_text(const struct setting *setting, const char *text, const char **field)
{
	if (*text && setting->type == TYPE_PATH && *text != '/')
		return text_copy("is not an absolute path; start it with /");
	if (setting->type == TYPE_REMOTE && (*text == '-' || strchr(text, '=') || strchr(text, '@')))
		return text_copy("may hold credentials, which would show in argument lists and records; define the "
		                 "remote in the file that UploadConfig names, and write REMOTE:BUCKET here");
	if (*text && setting->type == TYPE_COMMAND) {
		AUTO_FREE char **words = command_split(text);
		if (!words || !words[0])
			return text_copy("is not a whole command; close its quotes");
	}
	*field = *text ? text : NULL;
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
	case TYPE_SWITCH:
		return apply_choice(setting, text, field);
	default:
		return apply_text(setting, text, field);
	}
}

static json_t *limit_to_json(uint64_t value)
{
	return value == UNLIMITED ? json_string("infinity") : json_integer(value);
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
		if (*number != UNLIMITED && *number % SEC)
			return json_real((double)*number / SEC);
		return limit_to_json(*number == UNLIMITED ? UNLIMITED : *number / SEC);
	case TYPE_CHOICE:
		return json_string(setting->choices[*number]);
	case TYPE_SWITCH:
		return json_boolean(*number);
	default: {
		AUTO_FREE char *escaped = *text ? text_escape(*text) : NULL;
		return escaped ? json_string(escaped) : json_null();
	}
	}
}
