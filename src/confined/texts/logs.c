/* A pod's log, the end of a long log, and a JVM's report. */
#include "texts/logs.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/times.h"
#include "process/last_words.h"

#define LINES_OF_REPORT 8
#define MAX_REPORTS 3
#define GAP "[...]\n"

/* Each line is "TIME STREAM F TEXT", or has P in place of F if the next one continues it. */
char *pod_log_extract(const char *log, uint64_t until_usec)
{
	char *text = NULL;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));
	AUTO_FREE char *lines = text_copy(log);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		const char *time = strsep(&line, " "), *stream = strsep(&line, " "), *tag = strsep(&line, " ");
		uint64_t usec = 0;
		if (!line || !streq(stream, "stderr") || time_parse(time, until_usec, &usec) < 0 || usec > until_usec)
			continue;
		fputs(line, out);
		if (*tag != 'P')
			fputc('\n', out);
	}
	fclose(out);
	return text;
}

bool error_report_is_of(const char *text, uint64_t inner_pid)
{
	const char *ids = strstr(text, ", pid=");
	return ids && strtoull(ids + strlen(", pid="), NULL, 10) == inner_pid;
}

static bool starts_report(const char *line, size_t length)
{
	static const char *const marks[] = { "[BUG] ",        "ERROR: AddressSanitizer", "WARNING: ThreadSanitizer",
		                             " panicked at ", "Unhandled exception. ",   "Fatal Python error: " };

	FOREACH(mark, marks)
		if (memmem(line, length, *mark, strlen(*mark)))
			return true;
	return text_after(line, "panic: ") || text_after(line, "fatal error: ") || text_after(line, "Uncaught ");
}

/* The first lines of a report, as far as they fit, and lie before the end. */
static size_t measure_start(const char *report, const char *end, size_t max_bytes)
{
	size_t length = 0;
	for (int count = 0; count < LINES_OF_REPORT && report + length < end; count++) {
		size_t longer = length + strcspn(report + length, "\n") + 1;
		if (longer > max_bytes || report + longer > end)
			break;
		length = longer;
	}
	return length;
}

char *log_excerpt(const char *log, size_t max_bytes)
{
	/* The reports' first lines take up to half of it. */
	size_t length = strlen(log), share_bytes = sub_or_zero(max_bytes / 2 / MAX_REPORTS, strlen(GAP)), count = 0;
	const char *end = log + sub_or_zero(length, max_bytes / 2);
	end = text_after(strchrnul(end, '\n'), "\n") ?: log;
	AUTO_FREE char *starts = text_copy("");
	for (const char *next = end; next > log && count < MAX_REPORTS;) {
		const char *line_break = memrchr(log, '\n', next - 1 - log), *line = line_break ? line_break + 1 : log;
		if (starts_report(line, next - line)) {
			text_set(&starts, "%.*s" GAP "%s", (int)measure_start(line, end, share_bytes), line, starts);
			end = line;
			count++;
		}
		next = line;
	}

	AUTO_FREE char *tail = text_copy(log);
	text_keep_last_lines(tail, length, max_bytes);
	if (count == 0 || strlen(tail) >= (size_t)(log + length - end))
		return TAKE(tail, NULL);
	text_keep_last_lines(tail, strlen(tail), max_bytes / 2);
	return text_format("%s%s", starts, tail);
}
