/*
 * corecatch-tracer: gives up all privileges, examines the one crash that corecatchd hands it, and exits.
 *
 * The request on stdin names descriptors: "core" for the stacks, and "modules", each with "fd", "path" and "start", and
 * with the debug files that image.h lists. It may have "full_core" with "is_compressed", "output" with "output_is_own",
 * "error_report", "is_snapshot" and "may_keep_user". "mapped_bytes" is the size of all that libelf will map. The reply
 * on stdout is a struct tracing, with "modules" added, or else an "error".
 */
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/text.h"
#include "crash/record.h"
#include "process/last_words.h"
#include "process/room_limits.h"
#include "sandbox/sandbox.h"
#include "store/corefile/corefile.h"
#include "tracer/examine.h"

#define MEMORY_BYTES (2 * GIB)
/* The daemon runs up to four tracers at once, and needs some memory itself. */
#define SHARES_OF_CGROUP 5
#define CPU_SECONDS 60

/* Past a cgroup's limit the kernel may kill all of a pod. Past its own, only the tracer fails. */
static uint64_t memory_bytes(void)
{
	AUTO_CLOSE int own_fd = open_at(AT_FDCWD, "/proc/self", O_PATH | O_DIRECTORY, 0);
	return MIN(MEMORY_BYTES, process_memory_limit(own_fd) / SHARES_OF_CGROUP);
}

static int confine(const json_t *request)
{
	clearenv();
	signal(SIGXFSZ, SIG_IGN);
	/* libelf maps its files writable, so they count as data. The files that the tracer writes are in memory. */
	uint64_t bytes = memory_bytes();
	int r = sandbox_limit(RLIMIT_DATA, add_or_max(bytes, object_number(request, "mapped_bytes", 0)));
	if (r >= 0)
		r = sandbox_limit(RLIMIT_FSIZE, bytes);
	if (r >= 0)
		r = sandbox_limit(RLIMIT_CPU, CPU_SECONDS);
	/* Root in a container may be unable to become another user. It then loses nothing to a process of its own. */
	if (r >= 0 && sandbox_leave_root() < 0 && !json_is_true(json_object_get(request, "may_keep_user")))
		r = -EPERM;
	if (r >= 0)
		r = sandbox_limit(RLIMIT_NPROC, 0);
	if (r < 0)
		return r;
	return calls_limit(CALLS_OF_READER | CALLS_OF_TRACER);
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
		r = examine(&image, words, json_is_true(json_object_get(request, "is_snapshot")), &tracing);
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
