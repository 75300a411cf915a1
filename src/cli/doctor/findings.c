/* What doctor and selftest found. */
#include "cli/doctor/findings.h"

#include <stdarg.h>

#include "base/text.h"

void finding_add(struct findings *findings, const char *check, enum status status, const char *fix, const char *format,
                 ...)
{
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	*APPEND(findings->items, findings->count) = (struct finding){
		.check = check,
		.status = status,
		.message = text_copy(message),
		.fix = text_copy_or_null(fix),
	};
}

size_t findings_problems(const struct findings *findings)
{
	size_t count = 0;
	FOREACH_N(finding, findings->items, findings->count)
		if (finding->status == STATUS_PROBLEM)
			count++;
	return count;
}

void findings_free(struct findings *findings)
{
	FOREACH_N(finding, findings->items, findings->count) {
		free(finding->message);
		free(finding->fix);
	}
	free(findings->items);
	*findings = (struct findings){ 0 };
}
