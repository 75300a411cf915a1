/* What doctor and selftest found. */
#include "cli/doctor/diagnosis.h"

#include <stdarg.h>

#include "base/text.h"

void finding_add(struct diagnosis *diagnosis, const char *check, enum status status, const char *fix,
                 const char *format, ...)
{
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	*APPEND(diagnosis->items, diagnosis->count) = (struct finding){
		.check = check,
		.status = status,
		.message = text_copy(message),
		.fix = text_copy_or_null(fix),
	};
}

size_t diagnosis_problems(const struct diagnosis *diagnosis)
{
	size_t count = 0;
	FOREACH_N(finding, diagnosis->items, diagnosis->count)
		if (finding->status == STATUS_PROBLEM)
			count++;
	return count;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
	FOREACH_N(finding, diagnosis->items, diagnosis->count) {
		free(finding->message);
		free(finding->fix);
	}
	free(diagnosis->items);
	*diagnosis = (struct diagnosis){ 0 };
}
