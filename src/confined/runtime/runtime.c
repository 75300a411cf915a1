/* The list of runtimes, and what they share. */
#include "runtime/runtime.h"

#include <signal.h>

#include "base/io.h"

/* Those that are built on others come first, since each of them ends in the C library's abort(). */
static const struct runtime *const runtimes[] = {
	&runtime_verdicts, &runtime_jvm, &runtime_go,    &runtime_node,   &runtime_dotnet,    &runtime_redis,
	&runtime_rust,     &runtime_cxx, &runtime_glibc, &runtime_python, &runtime_last_line, NULL,
};

struct explanation runtimes_explain(const struct scene *scene)
{
	struct explanation found = { 0 };
	for (const struct runtime *const *runtime = runtimes; *runtime && !found.message && !found.cause; runtime++)
		(*runtime)->explain(scene, &found);

	if (found.message)
		text_set(&found.message, "%.*s", (int)MESSAGE_MAX_BYTES, text_trim(found.message));
	return found;
}

struct script_threads runtimes_find_script_threads(const struct scene *scene)
{
	struct script_threads threads = { 0 };
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->find_script_threads)
			(*runtime)->find_script_threads(scene, &threads);
	return threads;
}

void script_threads_free(struct script_threads *threads)
{
	FOREACH_N(thread, threads->items, threads->count) {
		frames_free(&thread->frames);
		free(thread->awaited_lock);
	}
	free(threads->items);
	free(threads->remark);
}

bool scene_has_frame(const struct scene *scene, const char *part)
{
	FOREACH_N(frame, scene->frames->items, scene->frames->count)
		if (strstr(frame->function ?: frame->called_as ?: "", part))
			return true;
	return false;
}

bool scene_has_module(const struct scene *scene, const char *part)
{
	FOREACH_N(frame, scene->frames->items, scene->frames->count)
		if (strstr(path_basename(frame->module ?: ""), part))
			return true;
	return false;
}

bool scene_is_abort(const struct scene *scene)
{
	return scene->signal == SIGABRT || scene->signal == SIGTRAP || scene->signal == SIGILL;
}

char *text_copy_line(const char *text)
{
	if (!text)
		return NULL;
	return must(strndup(text, MIN(strcspn(text, "\n"), MESSAGE_MAX_BYTES)));
}
