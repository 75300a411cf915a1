/* What doctor and selftest found. */
#include "system/findings.h"

#include <stdarg.h>

static const char *const status_names[] = { "ok", "note", "problem" };

void finding_add(json_t *findings, const char *check, enum status status, const char *fix, const char *format, ...)
{
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	json_t *finding = must(json_pack("{s:s,s:s}", "check", check, "status", status_names[status]));
	object_set_text(finding, "message", message);
	object_set_text(finding, "fix", fix);
	json_array_append_new(findings, finding);
}

enum status finding_status(const json_t *finding)
{
	enum status status = STATUS_OK;
	while (status < STATUS_PROBLEM && !object_is(finding, "status", status_names[status]))
		status++;
	return status;
}

size_t findings_problems(const json_t *findings)
{
	size_t count = 0, i;
	json_t *finding;
	json_array_foreach(findings, i, finding)
		count += finding_status(finding) == STATUS_PROBLEM;
	return count;
}
