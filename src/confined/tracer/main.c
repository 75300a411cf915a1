/*
 * corecatch-tracer: gives up all privileges, examines the one crash that corecatchd hands it, and exits.
 *
 * The request on stdin names descriptors: "core" for the stacks, and "modules", each with "fd", "path" and "start". It
 * may have "full_core" with "is_compressed", "output" with "output_is_own", and "error_report". The reply on stdout is
 * a struct tracing, with "modules" added, or else an "error". With "debuginfod" it first clears up after killed
 * tracers.
 */
#include <locale.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/accounts.h"
#include "base/io.h"
#include "base/sandbox.h"
#include "base/text.h"
#include "corefile/corefile.h"
#include "process/last_words.h"
#include "tracer/downloads.h"
#include "tracer/examine.h"

#define MEMORY_BYTES (2 * GIB)
/* The daemon runs up to four tracers at once, and needs some memory itself. */
#define SHARES_OF_CGROUP 5
#define CPU_SECONDS 60

static int limit(int resource, uint64_t value)
{
	struct rlimit old = { 0 };
	getrlimit(resource, &old);
	value = MIN(value, old.rlim_max);
	if (setrlimit(resource, &(struct rlimit){ .rlim_cur = value, .rlim_max = value }) < 0)
		return last_error();
	return 0;
}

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

static int become_nobody(void)
{
	uid_t uid = 65534;
	gid_t gid = 65534;
	account_find_user("nobody", &uid, &gid);
	if (geteuid() == 0) {
		int r = sandbox_become(uid, gid);
		if (r < 0)
			return r;
	}

	/* Other processes of this user must not look in. */
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return sandbox_keep_capabilities(0);
}

static int forbid_writing_and_network(void)
{
	int r = limit(RLIMIT_NPROC, 0);
	if (r >= 0)
		r = limit(RLIMIT_FSIZE, 8 * MIB);
	if (r < 0)
		return r;
	return sandbox_filter_calls(0);
}

/* With debuginfod, *ret_cache is a new folder for its downloads. */
static int confine(const json_t *request, char **ret_cache)
{
	const char *urls = object_text(request, "debuginfod");
	clearenv();
	int r = limit(RLIMIT_DATA, memory_bytes() + input_bytes(request));
	if (r >= 0)
		r = limit(RLIMIT_CPU, CPU_SECONDS);
	if (r >= 0)
		r = become_nobody();
	if (r < 0)
		return r;
	if (!*urls)
		return forbid_writing_and_network();

	downloads_remove_abandoned();
	*ret_cache = downloads_make_folder();
	if (!*ret_cache)
		return last_error();
	setenv("DEBUGINFOD_URLS", urls, 1);
	setenv("DEBUGINFOD_CACHE_PATH", *ret_cache, 1);
	setenv("DEBUGINFOD_MAXSIZE", "1073741824", 1);
	return sandbox_filter_calls(SANDBOX_ALLOW_WRITING | SANDBOX_ALLOW_NETWORK);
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

	AUTO_FREE char *cache = NULL;
	int r = confine(request, &cache);
	if (r < 0) {
		AUTO_FREE char *error = text_format("the tracer could not give up its privileges: %s", strerror(-r));
		object_set_text(reply, "error", error);
	} else {
		r = answer(request, reply);
		if (r < 0)
			object_set_text(reply, "error", corefile_strerror(r));
	}
	if (cache)
		remove_tree(cache);
	return json_dumpf(reply, stdout, JSON_COMPACT) < 0 || fflush(stdout) != 0;
}
