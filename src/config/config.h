/*
 * The config file and its drop-ins. They give the settings, and sections that change some of them for matching crashes:
 * rules and hooks. One table in settings.c has each key with its type and default.
 *
 * Loading never fails, because a crash must be kept whatever the file says. A bad line is skipped and becomes a
 * problem, and a limit whose line is bad deletes nothing.
 */
#pragma once

#include "base/base.h"
#include "config/settings.h"

/* The patterns of rules, hooks and the command's filters. crash/rules.h tests them against a crash. */
enum match_kind {
	MATCH_EXE,
	MATCH_COMM,
	MATCH_UNIT,
	MATCH_USER,
	MATCH_SIGNAL,
	MATCH_NAMESPACE,
	MATCH_POD,
	MATCH_CONTAINER,
	MATCH_PROGRAM,
	MATCH_SERVICE,
	MATCH_COMMAND,
	MATCH_NOVELTY, /* only in a hook, as is the next */
	MATCH_KIND,
	/* These have no key in the config file. */
	MATCH_PROGRAM_OR_EXE, /* or the process's name */
	MATCH_ANY_NAME,       /* that, or a service, a unit or a signature */
	MATCH_PID,
	MATCH_OUTCOME,
	MATCH_SIGNATURE,
};

/* Indexed by kind, up to the NULL. */
extern const char *const match_keys[];

struct match {
	enum match_kind kind;
	const char *pattern;
};

struct matches {
	struct match *items;
	size_t count;
};

void matches_add(struct matches *matches, enum match_kind kind, const char *pattern);
void matches_free(struct matches *matches);
/* Whether the pattern is a glob or names a real signal. */
bool match_signal_is_valid(const char *pattern);
bool match_novelty_is_valid(const char *pattern);
bool match_kind_is_valid(const char *pattern);

#define CONFIG_MAX_FILE_BYTES MIB
#define CONFIG_MAX_FILES 256
#define CONFIG_MAX_SECTIONS 1024
#define CONFIG_MAX_PROBLEMS 32

struct assignment {
	const struct setting *setting;
	const char *text;
	const char *file;
	unsigned line;
};

/* Every config has this rule. A section of the same name adds to it. */
#define BUILT_IN_RULE "key-agents"

struct section {
	enum scope scope;
	const char *name;
	struct matches matches;
	struct assignment *assignments; /* the last for each key */
	size_t assignment_count;
	bool has_bad_match; /* it then matches nothing, rather than more than was meant */
	const char *file;
	unsigned line;
};

struct config {
	const char *path;
	struct settings settings;
	struct section main;
	struct section *sections; /* rules and hooks, in order */
	size_t section_count;
	unsigned suspended_limits; /* they delete nothing, since what was meant for them is not known */
	char **problems;           /* "FILE:LINE: cause; fix." */
	size_t problem_count;
	char **strings; /* everything above points into these */
	size_t string_count;
	struct text_list texts; /* of its files */
};

/* path is NULL for the default file, which may be missing. */
void config_load(struct config *config, const char *path);
/* The steps of config_load(), for text that is in no file. */
void config_init(struct config *config);
void config_parse(struct config *config, const char *file, const char *bytes, size_t length);
/* The same config in another program. Limits that a file suspends by being unreadable have to be added. */
void config_copy_from_texts(struct config *config, char *const *texts, size_t count);
void config_free(struct config *config);
void config_log_problems(const struct config *config);

const struct assignment *section_find(const struct section *section, const struct setting *setting);
const struct section *config_find_section(const struct config *config, enum scope scope, const char *name);
/* These lay the section's settings over the given ones, or over the main ones. section may be NULL. */
struct settings section_apply(const struct section *section, struct settings settings);
struct settings config_settings(const struct config *config, const struct section *section);
