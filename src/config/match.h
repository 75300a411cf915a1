/* The patterns of rules, hooks and the command's filters. crash/rules.h tests them against a crash. */
#pragma once

#include "base/base.h"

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
