/* Every key of the config file, and how each type of value is read. */
#include "config/settings.h"

#include <ctype.h>
#include <stddef.h>

#include "base/text.h"
#include "base/units.h"
#include "config/dsn.h"

const char *const method_names[] = { "auto", "splice", "copy", "direct", "compress" };
const char *const keep_names[] = { "full", "stacks", "record", NULL };

#define WORDS(...)                       \
	.choices = (const char *const[]) \
	{                                \
		__VA_ARGS__, NULL        \
	}
#define AT(field) .offset = offsetof(struct settings, field)
#define PER_CRASH (SCOPE_MAIN | SCOPE_RULE)

const struct setting setting_table[] = {
	{ .key = "Directory",
	  .default_text = "/var/lib/corecatch",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_PATH,
	  AT(directory),
	  .limits = ALL_LIMITS },
	{ .key = "KeepFree",
	  .default_text = "auto",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_DISK_SIZE,
	  AT(keep_free),
	  .limits = LIMIT_FLOOR },
	{ .key = "ChunkSize",
	  .default_text = "16M",
	  .scopes = PER_CRASH,
	  .type = TYPE_SIZE,
	  AT(chunk_bytes),
	  .minimum = BLOCK_BYTES,
	  .maximum = GIB },
	{ .key = "Method",
	  .default_text = "auto",
	  .scopes = PER_CRASH,
	  .type = TYPE_CHOICE,
	  AT(method),
	  WORDS("auto", "splice", "copy", "direct") },
	{ .key = "Keep",
	  .default_text = "full",
	  .scopes = PER_CRASH,
	  .type = TYPE_CHOICE,
	  AT(keep),
	  .choices = keep_names },
	{ .key = "MaxSize", .default_text = "infinity", .scopes = PER_CRASH, .type = TYPE_DISK_SIZE, AT(max_size) },
	{ .key = "MaxHold",
	  .default_text = "infinity",
	  .scopes = PER_CRASH,
	  .type = TYPE_DURATION,
	  AT(max_hold_usec),
	  .minimum = MSEC },
	{ .key = "MaxStall",
	  .default_text = "2min",
	  .scopes = PER_CRASH,
	  .type = TYPE_DURATION,
	  AT(max_stall_usec),
	  .minimum = MSEC },
	{ .key = "CoreLimit",
	  .default_text = "auto",
	  .scopes = PER_CRASH,
	  .type = TYPE_CHOICE,
	  AT(core_limit),
	  WORDS("auto", "obey", "ignore") },
	{ .key = "Burst", .default_text = "5", .scopes = PER_CRASH, .type = TYPE_COUNT, AT(burst) },
	{ .key = "Interval", .default_text = "10min", .scopes = PER_CRASH, .type = TYPE_DURATION, AT(interval_usec) },
	{ .key = "Release",
	  .default_text = "auto",
	  .scopes = PER_CRASH,
	  .type = TYPE_CHOICE,
	  AT(release),
	  WORDS("hold", "early", "auto") },
	{ .key = "Exclude",
	  .default_text = "none",
	  .scopes = PER_CRASH,
	  .type = TYPE_CHOICE,
	  AT(exclude),
	  WORDS("none", "shared") },
	{ .key = "LastOutput",
	  .default_text = "8K",
	  .scopes = PER_CRASH,
	  .type = TYPE_SIZE,
	  AT(last_output_bytes),
	  .maximum = MIB },
	{ .key = "Compress", .default_text = "yes", .scopes = PER_CRASH, .type = TYPE_SWITCH, AT(compress) },
	{ .key = "MaxUse",
	  .default_text = "10%",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_DISK_SIZE,
	  AT(max_use),
	  .limits = LIMIT_USE },
	{ .key = "MaxAge",
	  .default_text = "30d",
	  .scopes = PER_CRASH,
	  .type = TYPE_DURATION,
	  AT(max_age_usec),
	  .limits = LIMIT_AGE,
	  .minimum = SEC },
	{ .key = "MaxRecords",
	  .default_text = "10000",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_COUNT,
	  AT(max_records),
	  .limits = LIMIT_RECORDS,
	  .minimum = 1 },
	{ .key = "Intake",
	  .default_text = "pipe",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_CHOICE,
	  AT(intake),
	  WORDS("pipe", "socket") },
	{ .key = "SocketCaptures",
	  .default_text = "64",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_COUNT,
	  AT(socket_captures),
	  .minimum = 1 },
	{ .key = "SocketWait",
	  .default_text = "10s",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_DURATION,
	  AT(socket_wait_usec) },
	{ .key = "ReaderGroup", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_TEXT, AT(reader_group) },
	{ .key = "DebuginfodURLs", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_TEXT, AT(debuginfod_urls) },
	{ .key = "SymbolPath", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_FOLDERS, AT(symbol_path) },
	{ .key = "KubeletLogs", .default_text = "/var/log", .scopes = SCOPE_MAIN, .type = TYPE_PATH, AT(kubelet_logs) },
	{ .key = "MetricsFile", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_PATH, AT(metrics_file) },
	{ .key = "UploadTo", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_REMOTE, AT(upload_to) },
	{ .key = "Upload",
	  .default_text = "full",
	  .scopes = PER_CRASH,
	  .type = TYPE_CHOICE,
	  AT(upload),
	  WORDS("full", "stacks", "no") },
	{ .key = "UploadRepeats",
	  .default_text = "infinity",
	  .scopes = PER_CRASH,
	  .type = TYPE_COUNT,
	  AT(upload_repeats) },
	{ .key = "UploadConfig", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_PATH, AT(upload_config) },
	{ .key = "UploadBandwidth",
	  .default_text = "infinity",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_SIZE,
	  AT(upload_bytes_per_second),
	  .minimum = KIB },
	{ .key = "UploadRetryAfter",
	  .default_text = "1min",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_DURATION,
	  AT(upload_retry_usec) },
	{ .key = "UploadTimeout",
	  .default_text = "6h",
	  .scopes = SCOPE_MAIN,
	  .type = TYPE_DURATION,
	  AT(upload_timeout_usec),
	  .minimum = SEC },
	{ .key = "SentryDSN", .default_text = "", .scopes = SCOPE_MAIN, .type = TYPE_DSN, AT(sentry_dsn) },
	{ .key = "Command", .default_text = "", .scopes = SCOPE_HOOK, .type = TYPE_COMMAND, AT(command) },
	{ .key = "User", .default_text = "root", .scopes = SCOPE_HOOK, .type = TYPE_TEXT, AT(user) },
	{ .key = "Timeout",
	  .default_text = "1min",
	  .scopes = SCOPE_HOOK,
	  .type = TYPE_DURATION,
	  AT(timeout_usec),
	  .minimum = MSEC },
	{ .key = "RetryAfter", .default_text = "1min", .scopes = SCOPE_HOOK, .type = TYPE_DURATION, AT(retry_usec) },
	{ .key = "When",
	  .default_text = "stored",
	  .scopes = SCOPE_HOOK,
	  .type = TYPE_CHOICE,
	  AT(when),
	  WORDS("stored", "traced") },
	{ 0 },
};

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
