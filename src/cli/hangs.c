/* A worker leaves two lines in a file in memory: the path of its bundle, and its record. */
#include "cli/hangs.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/thread.h"
#include "cli/describe.h"
#include "cli/living/jvm.h"
#include "cli/living/living.h"
#include "cli/own_capture.h"
#include "cli/select.h"
#include "crash/hang.h"
#include "crash/json.h"

/* Attaching can wait for good, as for a process that is in the middle of an exec. */
#define MAX_STOPPING_SECONDS 10
#define MAX_WORKERS 16
/* A worker often waits for the disk. */
#define WORKERS_PER_CPU 2
#define MAX_ALIKE_ROWS 10

static void end_at_once(int signal_number)
{
	(void)signal_number;
	_exit(EXIT_FAILURE);
}

/* The process goes on when this one ends. */
static _Noreturn void become_holder(pid_t pid, int socket_fd)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTSTP, end_at_once); /* Ctrl-Z must not keep it waiting */
	signal(SIGALRM, end_at_once);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(MAX_STOPPING_SECONDS);
	living_hold(pid, socket_fd);
	_exit(EXIT_SUCCESS);
}

static int have_held(const struct hang_inquiry *inquiry, struct own_capture *capture)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	capture->socket_fd = ends[0];
	capture->start_usec = clock_monotonic();
	if (inquiry->tracer_fd >= 0) {
		message_send((struct channel){ .fd = inquiry->tracer_fd },
		             (struct message_header){ .numbers = { capture->pid } }, NULL, 0, &ends[1], 1);
	} else if (fork() == 0) {
		close(ends[0]);
		become_holder(capture->pid, ends[1]);
	}
	close(ends[1]);

	AUTO(message_free) struct message held = MESSAGE_NONE;
	if (message_receive((struct channel){ .fd = ends[0] }, 0, true, &held) < 0)
		return -ETIMEDOUT;
	capture->tid = held.header.numbers[0];
	capture->order.memory_fd = TAKE(held.fds[0], -1);
	return held.header.error;
}

static char *ask_jvm(const struct record *inspection)
{
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	AUTO(process_close) struct process process = PROCESS_NONE;
	if (inspection->activities.count == 0 || process_open(&process, proc_fd, inspection->pid, inspection->pid) < 0)
		return NULL;
	return jvm_ask_for_threads(&process, inspection->activities.items->state < THREAD_STOPPED);
}

/* Gives an exit status. */
static int work(const struct hang_inquiry *inquiry, const struct record *inspection, int result_fd)
{
	struct command *command = inquiry->command;
	bool is_full = command->values[OPTION_FULL];
	AUTO_FREE char *thread_dump = ask_jvm(inspection);
	AUTO(own_capture_close) struct own_capture capture = OWN_CAPTURE_NEW;
	capture.pid = inspection->pid;
	capture.is_stored = inquiry->is_stored;
	capture.order = (struct order){ .is_snapshot = true,
		                        .keep = is_full ? KEEP_FULL : KEEP_STACKS,
		                        .inspection = inspection,
		                        .thread_dump = thread_dump };
	reader_start(&capture.reader);
	int r = have_held(inquiry, &capture);
	/* Among several, some may well end meanwhile. */
	if ((r == -ESRCH || r == -ENOENT) && (inquiry->snapshots.count > 1 || inquiry->tracer_fd >= 0))
		return 0;
	if (r < 0) {
		AUTO_FREE char *why = living_explain(capture.pid, r);
		return fail(EXIT_FAILURE, "PID %d gets no snapshot: %s", capture.pid, why);
	}
	if (!own_capture_take(&capture, command))
		return EXIT_FAILURE;

	AUTO_FREE char *bundle = own_capture_export(&capture, command);
	AUTO_RECORD struct record *shown = own_capture_record_to_show(&capture, command);
	AUTO_FREE char *json = record_format(shown, RECORD_FOR_HOOK), *escaped = text_printable(bundle ?: "");
	dprintf(result_fd, "%s\n%s", escaped, json);
	bool is_as_ordered = shown->outcome == (is_full ? OUTCOME_COMPLETE : OUTCOME_STACKS) && shown->trace;
	return !is_as_ordered || (command->values[OPTION_OUTPUT] && !bundle);
}

/* Replaces the snapshots by those that have been traced, and gives the bundle of each. */
static int run_workers(struct hang_inquiry *inquiry, struct text_list *ret_bundles)
{
	AUTO(snapshots_free) struct snapshots traced = { 0 };
	size_t count = inquiry->snapshots.count,
	       at_once = (size_t)WORKERS_PER_CPU * threads_available(MAX_WORKERS / WORKERS_PER_CPU);
	AUTO_FREE int *result_fds = must(calloc(count + 1, sizeof(int)));
	AUTO_FREE pid_t *workers = must(calloc(count + 1, sizeof(pid_t)));
	bool has_failed = false;
	for (size_t started = 0, ended = 0; ended < count; ended++) {
		for (; started < MIN(count, ended + at_once); started++) {
			result_fds[started] = child_buffer("");
			workers[started] = fork();
			if (workers[started] != 0)
				continue;
			prctl(PR_SET_PDEATHSIG, SIGTERM);
			_exit(work(inquiry, inquiry->snapshots.items[started], result_fds[started]));
		}

		int status = EXIT_FAILURE;
		if (workers[ended] > 0)
			waitpid(workers[ended], &status, 0);
		has_failed |= status != 0;
		AUTO_FREE char *result = child_buffer_text(result_fds[ended], RECORD_MAX_BYTES);
		close(result_fds[ended]);
		char *json = result, *bundle = strsep(&json, "\n");
		struct record *record;
		if (json && record_parse(json, strlen(json), NULL, RECORD_WHOLE, &record) >= 0) {
			*APPEND(traced.items, traced.count) = record;
			text_list_add(ret_bundles, "%s", bundle);
		}
	}
	SWAP(inquiry->snapshots, traced);
	return has_failed;
}

/* Of the frames, without the addresses at which this process happens to have them. */
static struct label hash_stacks(const struct record *record)
{
	uint64_t hash = hash_text(record_program(record));
	AUTO_FREE char *trace = text_copy(record->trace ?: "");
	for (char *rest = trace, *line; (line = strsep(&rest, "\n"));) {
		int skipped = 0;
		sscanf(line, "#%*u 0x%*x%n", &skipped);
		if (*line == '#')
			hash = hash_bytes(hash, line + skipped, strlen(line + skipped));
	}
	return hash_label(hash);
}

/* A row for each command and parent among them. */
static void print_alike(const struct map *alike)
{
	size_t rows = 0;
	if (alike->count > 0)
		puts("\nWith the same stacks:");
	FOREACH_ENTRY(entry, alike)
	{
		AUTO_FREE char *text = text_format("%s: %s", (char *)entry->pointer, entry->key);
		if (rows++ < MAX_ALIKE_ROWS)
			info_print_row(entry->number == 1 ? "PID" : "PIDs", text);
	}
	if (rows > MAX_ALIKE_ROWS)
		printf("and those of %zu more commands\n", rows - MAX_ALIKE_ROWS);
}

static void print_each_kind(const struct hang_inquiry *inquiry, const struct text_list *bundles)
{
	const struct snapshots *snapshots = &inquiry->snapshots;
	AUTO(map_free) struct map shown = { 0 };
	AUTO_FREE struct label *keys = must(calloc(snapshots->count, sizeof(*keys)));
	for (size_t i = 0; i < snapshots->count; i++)
		keys[i] = hash_stacks(snapshots->items[i]);

	for (size_t i = 0; i < snapshots->count; i++) {
		if (!map_add_new(&shown, keys[i].text))
			continue;
		AUTO(map_free) struct map alike = { 0 };
		for (size_t other = i + 1; other < snapshots->count; other++) {
			const struct record *record = snapshots->items[other];
			if (!streq(keys[i].text, keys[other].text))
				continue;
			AUTO_FREE char *command =
				text_format("%s, child of PID %" PRIu64, record->process.cmdline ?: "",
			                    text_field_number(record->proc.status, "PPid:"));
			struct map_entry *entry = map_add(&alike, command);
			text_append((char **)&entry->pointer, "%s%" PRIu64, entry->number++ > 0 ? ", " : "",
			            record->pid);
		}
		if (snapshots->count > 1)
			putchar('\n');
		info_print_answer(inquiry->command, snapshots->items[i], bundles->items[i]);
		print_alike(&alike);
	}
}

int hangs_answer(struct hang_inquiry *inquiry)
{
	AUTO(text_list_free) struct text_list bundles = { 0 };
	int status = run_workers(inquiry, &bundles);
	struct snapshots *snapshots = &inquiry->snapshots;
	inquiry->command->store.is_scratch = !inquiry->is_stored;
	if (snapshots->count == 0)
		return EXIT_FAILURE;

	/* The process at which to look comes first. */
	struct hang hang = hang_explain(snapshots->items, snapshots->count);
	for (size_t i = 0; i < snapshots->count; i++) {
		if (snapshots->items[i] == hang.record) {
			SWAP(snapshots->items[0], snapshots->items[i]);
			SWAP(bundles.items[0], bundles.items[i]);
		}
	}
	inquiry->cause = hang.cause;
	inquiry->location = text_copy_or_null(hang.named_count > 0 ? hang.named[0]->location : NULL);
	inquiry->bundle = text_copy(bundles.items[0]);
	if (snapshots->count == 1) {
		text_replace(&inquiry->cause, snapshots->items[0]->cause);
		text_replace(&inquiry->location, snapshots->items[0]->location);
	} else {
		AUTO_FREE char *count = text_format("%zu", snapshots->count);
		info_print_row("Processes", count);
		info_print_row("Cause", inquiry->cause);
		info_print_row("Where", inquiry->location);
	}
	print_each_kind(inquiry, &bundles);
	return status;
}

void hang_inquiry_free(struct hang_inquiry *inquiry)
{
	snapshots_free(&inquiry->snapshots);
	free(inquiry->cause);
	free(inquiry->location);
	free(inquiry->bundle);
}
