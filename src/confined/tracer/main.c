/*
 * corecatch-tracer: gives up all privileges, examines the one crash that corecatchd hands it, and exits.
 *
 * The request on stdin names descriptors: "core" for the stacks, and "modules", each with "fd", "path" and "start". It
 * may have "full_core" with "is_compressed", "output" with "output_is_own", and "error_report". The reply on stdout is
 * a struct tracing, with "modules" added, or else an "error". With "clear_up" it only removes the downloads of
 * tracers that have ended.
 */
#include <locale.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/text.h"
#include "corefile/corefile.h"
#include "process/last_words.h"
#include "record/record.h"
#include "sandbox/sandbox.h"
#include "tracer/downloads.h"
#include "tracer/examine.h"

#define MEMORY_BYTES (2 * GIB)
/* The daemon runs up to four tracers at once, and needs some memory itself. */
#define SHARES_OF_CGROUP 5
#define CPU_SECONDS 60

/* Past a cgroup's limit the kernel may kill all of a pod. Past its own, only the tracer fails. */
static uint64_t memory_bytes(void)
{
	AUTO_FREE char *cgroups = NULL;
	read_text_at(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &cgroups);
	AUTO_CLOSE int root_fd = open_at(AT_FDCWD, "/sys/fs/cgroup", O_PATH | O_DIRECTORY, 0);
	return MIN(MEMORY_BYTES, cgroup_memory_limit(cgroups ?: "", root_fd) / SHARES_OF_CGROUP);
}

/* libelf maps its files writable, so they count as data. */
static uint64_t input_bytes(const json_t *request)
{
	struct stat stacks = { 0 };
	fstat(object_number(request, "core", UNKNOWN), &stacks);
	uint64_t bytes = 2 * stacks.st_size; /* its notes are read too */
	size_t i;
	json_t *module;
	json_array_foreach(json_object_get(request, "modules"), i, module) {
		struct stat st;
		if (fstat(object_number(module, "fd", UNKNOWN), &st) >= 0)
			bytes += st.st_size;
	}
	return bytes;
}

/*
 * Where debug information and the libraries for debuginfod lie. A debug link also leads to a binary's own folder, but a
 * container's paths mean nothing here.
 */
static void list_folders(const json_t *request, struct text_list *folders)
{
	static const char *const always[] = { "/usr", "/lib", "/lib64", "/opt" };
	static const char *const for_network[] = { "/etc", "/run/systemd/resolve", "/run/resolvconf",
		                                   "/run/NetworkManager" };

	FOREACH(folder, always)
		text_list_add(folders, "%s", *folder);
	FOREACH(folder, for_network)
		if (*object_text(request, "debuginfod"))
			text_list_add(folders, "%s", *folder);
	if (json_is_true(json_object_get(request, "is_in_container")))
		return;

	size_t i;
	json_t *module;
	json_array_foreach(json_object_get(request, "modules"), i, module) {
		AUTO_FREE char *path = text_unescape(object_text(module, "path"));
		if (json_object_get(module, "fd") && *path == '/')
			text_list_add(folders, "%.*s", (int)(path_basename(path) - path), path);
	}
}

static int confine_with_downloads(const char *urls, const struct text_list *folders)
{
	AUTO_FREE char *cache = downloads_make_folder();
	if (!cache)
		return last_error();
	setenv("DEBUGINFOD_URLS", urls, 1);
	setenv("DEBUGINFOD_CACHE_PATH", cache, 1);
	setenv("DEBUGINFOD_MAXSIZE", "1073741824", 1);
	int r = sandbox_limit_files(folders, cache);
	if (r < 0)
		return r;
	return sandbox_limit_calls(CALLS_OF_DOWNLOADER);
}

static int confine(const json_t *request)
{
	clearenv();
	int r = sandbox_limit(RLIMIT_DATA, memory_bytes() + input_bytes(request));
	if (r >= 0)
		r = sandbox_limit(RLIMIT_CPU, CPU_SECONDS);
	if (r >= 0)
		r = sandbox_leave_root();
	if (r < 0)
		return r;

	AUTO(text_list_free) struct text_list folders = { 0 };
	list_folders(request, &folders);
	if (*object_text(request, "debuginfod"))
		return confine_with_downloads(object_text(request, "debuginfod"), &folders);

	r = sandbox_limit(RLIMIT_NPROC, 0);
	if (r >= 0)
		r = sandbox_limit(RLIMIT_FSIZE, 8 * MIB);
	if (r >= 0)
		r = sandbox_limit_files(&folders, NULL);
	if (r < 0)
		return r;
	return sandbox_limit_calls(CALLS_OF_TRACER);
}

static char *read_input(const json_t *request, const char *key)
{
	char *text = NULL;
	read_text(object_number(request, key, UNKNOWN), ERROR_REPORT_MAX_BYTES, &text);
	return text ?: text_copy("");
}

static int answer(const json_t *request, json_t *reply)
{
	static struct image image;
	AUTO_JSON json_t *modules = NULL;
	AUTO_FREE char *output = read_input(request, "output"), *error_report = read_input(request, "error_report");
	AUTO(tracing_free) struct tracing tracing = { 0 };
	struct last_words words = { .output = output,
		                    .error_report = error_report,
		                    .output_is_own = json_is_true(json_object_get(request, "output_is_own")) };
	int r = image_open(&image, request, &modules);
	if (r >= 0)
		r = examine(&image, words, &tracing);
	if (r < 0)
		return r;

	json_object_update_new(reply, tracing_to_json(&tracing));
	return json_object_set(reply, "modules", modules);
}

int main(void)
{
	setlocale(LC_CTYPE, "C.UTF-8"); /* for Python's strings */
	AUTO_JSON json_t *request = NULL, *reply = json_object();
	if (isatty(STDIN_FILENO) || object_read(STDIN_FILENO, RECORD_MAX_BYTES, &request) < 0) {
		fputs("corecatch-tracer is started by corecatchd, and is of no use alone.\n", stderr);
		return 2;
	}

	if (json_is_true(json_object_get(request, "clear_up"))) {
		if (sandbox_leave_root() < 0)
			return EXIT_FAILURE;
		downloads_remove_abandoned();
		return EXIT_SUCCESS;
	}

	int r = confine(request);
	if (r < 0) {
		AUTO_FREE char *error = text_format("the tracer could not give up its privileges: %s", strerror(-r));
		object_set_text(reply, "error", error);
	} else {
		r = answer(request, reply);
		if (r < 0)
			object_set_text(reply, "error", corefile_strerror(r));
	}
	return json_dumpf(reply, stdout, JSON_COMPACT) < 0 || fflush(stdout) != 0;
}
