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

struct diagnosis {
	struct finding *items;
	size_t count;
};

/* fix may be NULL. */
void finding_add(struct diagnosis *diagnosis, const char *check, enum status status, const char *fix,
                 const char *format, ...) PRINTF(5);
size_t diagnosis_problems(const struct diagnosis *diagnosis);
void diagnosis_free(struct diagnosis *diagnosis);
