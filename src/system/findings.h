/* What doctor and selftest found: an array of { "check", "status", "message", "fix" }. */
#pragma once

#include "base/object.h"

enum status {
	STATUS_OK,
	STATUS_NOTE,
	STATUS_PROBLEM
};

/* fix may be NULL. */
void finding_add(json_t *findings, const char *check, enum status status, const char *fix, const char *format, ...)
	PRINTF(5);
enum status finding_status(const json_t *finding);
size_t findings_problems(const json_t *findings);
