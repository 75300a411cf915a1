/*
 * corecatch-tracer: gives up all privileges, examines the one crash that corecatchd hands it, and exits.
 *
 * The request on stdin has the crash's "record" as a text, and names descriptors: "core" for the stacks, and "modules",
 * each with "fd", "path" and "start", and with the debug files that image.h lists. It may have "full_core" with
 * "is_compressed", "error_report", "has_watchdog_run_out" and "may_keep_user". "mapped_bytes" is the size of all that
 * libelf will map. The reply on stdout has the "record" with its answer, and "modules"; or else an "error".
 */
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/accounts.h"
#include "base/io.h"
#include "base/map.h"
#include "base/text.h"
#include "crash/json.h"
#include "crash/record.h"
#include "explain/answer.h"
#include "explain/names.h"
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
	accounts_keep_users();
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

/* The daemon looks for more debug files only for those. */
static void mark_modules_in_stacks(const json_t *request, json_t *modules, const struct findings *findings)
{
	AUTO(map_free) struct map used = { 0 };
	FOREACH_N(stack, findings->stacks, findings->stack_count)
		FOREACH_N(frame, stack->native.items, stack->native.count)
			map_add(&used, frame->module ?: "")->number |=
				stack == findings->stacks && !frame->function && !module_is_runtime(frame->module);

	for (size_t i = 0; i < json_array_size(modules); i++) {
		AUTO_FREE char *path =
			text_unescape(object_text(json_array_get(json_object_get(request, "modules"), i), "path"));
		const struct map_entry *use = map_find(&used, path);
		json_object_set_new(json_array_get(modules, i), "is_in_stack", json_boolean(use));
		json_object_set_new(json_array_get(modules, i), "lacks_names", json_boolean(use && use->number));
	}
}

static int answer(const json_t *request, json_t *reply)
{
	static struct image image;
	AUTO_JSON json_t *modules = NULL;
	AUTO_RECORD struct record *record = NULL;
	AUTO_FREE char *text = text_copy(object_text(request, "record")), *error_report = NULL;
	AUTO(findings_free) struct findings findings = { 0 };
	read_text(object_number(request, "error_report", UNKNOWN), ERROR_REPORT_MAX_BYTES, &error_report);
	int r = record_parse(text, strlen(text), NULL, RECORD_WHOLE, &record);
	if (r >= 0)
		r = image_open(&image, request, &modules);
	if (r >= 0)
		r = examine(&image, record, error_report ?: "", &findings);
	if (r < 0)
		return r;

	answer_take(record, &findings, image.notes->system_call,
	            json_is_true(json_object_get(request, "has_watchdog_run_out")));
	mark_modules_in_stacks(request, modules, &findings);
	free(TAKE(text, record_format(record, RECORD_FOR_HOOK)));
	json_object_set_new(reply, "record", json_string(text));
	return json_object_set(reply, "modules", modules);
}

int main(void)
{
	setlocale(LC_CTYPE, "C.UTF-8"); /* for Python's strings */
	AUTO_JSON json_t *request = NULL, *reply = json_object();
	if (isatty(STDIN_FILENO) || object_read(STDIN_FILENO, 2 * RECORD_MAX_BYTES, &request) < 0) {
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
