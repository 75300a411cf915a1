/* The JVM: HotSpot writes what it knows into its hs_err file before it aborts. */
#include "runtime/runtime.h"

#define MAX_HEADER_LINES 4

/* The lines that start with # and follow the first ones, up to the next that is empty. */
static char *read_header(const char *text)
{
	char *message = NULL;
	const char *line = text_after(strchrnul(text, '\n'), "\n");
	for (size_t count = 0; line && *line == '#' && count < MAX_HEADER_LINES;
	     line = text_after(strchrnul(line, '\n'), "\n")) {
		AUTO_FREE char *copy = text_copy_line(line + 1);
		char *words = text_trim(copy), *ids = strstr(words, ", pid=");
		if (text_after(words, "Possible reasons") || (!*words && message))
			break;
		if (ids)
			*ids = '\0';
		if (*words && count++ > 0)
			text_append(&message, ": ");
		if (*words)
			text_append(&message, "%s", words);
	}
	return message;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	const char *error = text_field(scene->error_report, "# A fatal error has been detected");
	const char *shortage = text_field(scene->error_report, "# There is insufficient memory");
	if (!error && !shortage)
		return;

	/* For a fault, the signal tells more. */
	ret->message = read_header(error ?: shortage);
	if (shortage || strstr(ret->message ?: "", "OutOfMemory"))
		ret->cause = "The JVM ran out of memory.";
	else if (!text_after(ret->message ?: "", "SIG"))
		ret->cause = "A fatal error of the JVM.";
}

/*
 * "j  Orders.main([Ljava/lang/String;)V+38" is an interpreted method, and
 * "J 7 c2 Orders.put(I)V (9 bytes) @ 0x7f..." a compiled one. Other lines are stubs.
 */
static char *read_method(const char *line)
{
	const char *end = memchr(line, '(', strcspn(line, "\n"));
	if ((*line != 'j' && *line != 'J') || !end)
		return NULL;
	const char *blank = memrchr(line, ' ', end - line);
	if (!blank)
		return NULL;

	/* A lambda's class has a number and an address in its name. */
	char *method = must(strndup(blank + 1, end - blank - 1)), *lambda = strstr(method, "$$Lambda");
	if (lambda)
		lambda[strlen("$$Lambda")] = '\0';
	return method;
}

static void find_script_threads(const struct scene *scene, struct script_threads *threads)
{
	/* If it crashed in compiled Java, the one list has them all. */
	const char *line =
		text_field(scene->error_report, "Java frames:") ?: text_field(scene->error_report, "Native frames:");
	struct frames frames = { 0 };
	while (line && (line = text_after(strchrnul(line, '\n'), "\n")) && *line != '\n' &&
	       frames.count < STACK_MAX_FRAMES) {
		char *method = read_method(line);
		if (method)
			APPEND(frames.items, frames.count)->function = method;
	}
	if (frames.count > 0)
		*APPEND(threads->items, threads->count) =
			(struct script_thread){ .tid = scene->tid, .language = LANGUAGE_JAVA, .frames = frames };
}

const struct runtime runtime_jvm = { .explain = explain, .find_script_threads = find_script_threads };
