/* A pod's log, and a JVM's report. */
#include "texts/logs.h"

#include "base/clock.h"
#include "base/text.h"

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
