/* Every key of the config file: one table drives parsing, printing and the checks of the manual. */
#pragma once

#include "base/json.h"
#include "base/text.h"

enum method {
	METHOD_AUTO,
	METHOD_SPLICE,
	METHOD_COPY,
	METHOD_DIRECT,
	METHOD_COMPRESS
};
enum keep {
	KEEP_FULL,
	KEEP_STACKS,
	KEEP_RECORD
};
enum core_limit {
	CORE_LIMIT_AUTO,
	CORE_LIMIT_OBEY,
	CORE_LIMIT_IGNORE
};
enum release {
	RELEASE_HOLD,
	RELEASE_EARLY,
	RELEASE_AUTO
};
enum exclude {
	EXCLUDE_NONE,
	EXCLUDE_SHARED
};
enum upload {
	UPLOAD_FULL,
	UPLOAD_STACKS,
	UPLOAD_NO
};

enum intake_choice {
	INTAKE_PIPE,
	INTAKE_SOCKET
};
enum when {
	WHEN_STORED,
	WHEN_TRACED
};

/* The limits that delete, as bits. */
enum limit {
	LIMIT_USE = 1,
	LIMIT_AGE = 2,
	LIMIT_RECORDS = 4,
	LIMIT_FLOOR = 8,
	ALL_LIMITS = 15
};

/* The smaller of a size and a share of the filesystem. */
struct disk_size {
	uint64_t bytes;
	uint64_t millionths;
};

/* Choices and switches are stored as numbers too. Texts are NULL when empty, and belong to the config. */
struct settings {
	const char *directory, *reader_group, *debuginfod_urls, *symbol_path, *kubelet_logs, *metrics_file;
	const char *upload_to, *upload_config, *sentry_dsn;
	struct disk_size keep_free, max_size, max_use;
	uint64_t chunk_bytes, method, keep, core_limit, release, exclude, compress, oom_kills;
	uint64_t last_output_bytes, max_hold_usec, max_stall_usec, burst, interval_usec, max_age_usec, max_records;
	uint64_t upload, upload_repeats, upload_bytes_per_second, upload_retry_usec, upload_timeout_usec;

	uint64_t intake, socket_captures, socket_wait_usec;

	const char *core_limit_rule; /* the rule that sets CoreLimit */
	const char *burst_rule;      /* the rule that sets Burst or Interval, and so has counters of its own */

	/* Of a hook. */
	const char *command, *user;
	uint64_t timeout_usec, retry_usec, when;
};

enum scope {
	SCOPE_MAIN = 1,
	SCOPE_RULE = 2,
	SCOPE_HOOK = 4
};

enum setting_type {
	TYPE_TEXT,
	TYPE_PATH,
	TYPE_FOLDERS,
	TYPE_REMOTE,
	TYPE_DSN,
	TYPE_COMMAND,
	TYPE_DISK_SIZE,
	TYPE_SIZE,
	TYPE_DURATION,
	TYPE_COUNT,
	TYPE_CHOICE,
	TYPE_SWITCH,
};

struct setting {
	const char *key;
	const char *default_text;
	unsigned scopes;
	enum setting_type type;
	size_t offset;
	const char *const *choices;
	uint64_t minimum, maximum; /* a maximum of 0 is none */
	unsigned limits;           /* that delete nothing while a line with this key is in error */
};

/* Ends with a NULL key. */
extern const struct setting setting_table[];
extern const char *const method_names[], *const keep_names[];

/* Stores the value, and keeps the pointer. On failure it stores nothing, and gives the cause and the fix. */
char *setting_apply(const struct setting *setting, const char *text, struct settings *settings);
/* A valid value as it may be printed, which is without any key. */
char *setting_show(const struct setting *setting, const char *text);
/* filesystem_bytes turns a percentage into bytes. */
json_t *setting_to_json(const struct setting *setting, const struct settings *settings, uint64_t filesystem_bytes);
uint64_t disk_size_bytes(struct disk_size size, uint64_t filesystem_bytes);

/* Splits a list of folders at each colon, and at blanks before a slash. text may be NULL. */
struct text_list folders_split(const char *text);
/* Splits a command line at blanks, honouring quotes and backslashes. NULL if a quote is left open. */
char **command_split(const char *text);
