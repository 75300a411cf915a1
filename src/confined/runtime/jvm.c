/* The JVM: HotSpot writes what it knows into its hs_err file before it aborts, and lists its threads for a snapshot. */
#include "runtime/runtime.h"

#include "base/map.h"
#include "process/last_words.h"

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

/* "at shop.Till.pay(shop@2/Till.java:31)", without the first word. */
static void add_dumped_frame(struct frames *frames, const char *text)
{
	const char *file = strchrnul(text, '('), *slash = strrchr(file, '/'), *colon = strchr(file, ':');
	struct stack_frame *frame = APPEND(frames->items, frames->count);
	frame->function = must(strndup(text, MIN(strcspn(text, "(/"), MESSAGE_MAX_BYTES)));
	file = (slash ?: file) + 1;
	if (colon && colon > file) {
		frame->file = must(strndup(file, colon - file));
		frame->line = strtoull(colon + 1, NULL, 10);
	}
}

/* A line on a lock has "<ADDRESS> (a CLASS)". A thread that is in wait() has given up the one that it had locked. */
static void take_lock_line(struct script_thread *thread, const char *line, struct map *holders)
{
	const char *lock = strchr(line, '<');
	if (!lock || !text_after(line, "- "))
		return;
	struct map_entry *holder = map_add(holders, lock);
	if (text_after(line, "- waiting on "))
		thread->state = (uintptr_t)holder;
	else if (text_after(line, "- waiting to ") || text_after(line, "- parking to wait for "))
		text_replace(&thread->awaited_lock, lock);
	else if ((text_after(line, "- locked ") || text_after(line, "- <")) && thread->state != (uintptr_t)holder)
		holder->number = thread->tid;
}

/* Each thread starts with its name in quotes. What follows the last of them says the same again. */
static void read_thread_dump(const char *dump, struct script_threads *threads)
{
	AUTO_FREE char *lines = text_copy(dump);
	AUTO(map_free) struct map holders = { 0 };
	struct script_thread *thread = NULL;
	for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && !text_after(line, "JNI global");) {
		const char *id = strstr(strrchr(line, '"') ?: "", " nid="), *text = text_trim(line);
		if (*line == '"' && id) {
			thread = APPEND(threads->items, threads->count);
			*thread = (struct script_thread){ .tid = strtoull(id + strlen(" nid="), NULL, 0),
				                          .language = LANGUAGE_JAVA };
		} else if (thread && text_after(text, "at ") && thread->frames.count < STACK_MAX_FRAMES) {
			add_dumped_frame(&thread->frames, text + strlen("at "));
		} else if (thread) {
			take_lock_line(thread, text, &holders);
		}
	}

	/* What a parked thread waits for is a lock only if somebody holds it. */
	FOREACH_N(each, threads->items, threads->count) {
		each->state = 0;
		each->holder_tid = map_add(&holders, each->awaited_lock ?: "")->number;
		if (each->holder_tid == 0)
			text_replace(&each->awaited_lock, NULL);
	}
	const char *reason = text_after(strchrnul(dump, '\n'), "\n") ?: "";
	if (!thread)
		text_set(&threads->remark, "Its Java frames are missing: %.*s.", (int)strcspn(reason, "\n"), reason);
}

static void find_script_threads(const struct scene *scene, struct script_threads *threads)
{
	if (text_after(scene->error_report, THREAD_DUMP_TITLE)) {
		read_thread_dump(scene->error_report, threads);
		return;
	}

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
