/* What doctor and selftest found. */
#pragma once

#include "base/base.h"

enum status {
	STATUS_OK,
	STATUS_NOTE,
	STATUS_PROBLEM
};

struct finding {
	const char *check;
	enum status status;
	char *message;
	char *fix; /* or NULL */
};

struct findings {
	struct finding *items;
	size_t count;
};

/* fix may be NULL. */
void finding_add(struct findings *findings, const char *check, enum status status, const char *fix, const char *format,
                 ...) PRINTF(5);
size_t findings_problems(const struct findings *findings);
void findings_free(struct findings *findings);
