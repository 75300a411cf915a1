/* corecatch info. */
#include <stdarg.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/elsewhere.h"
#include "cli/select.h"
#include "cli/terminal.h"

#define LABEL_WIDTH 11
/* Without --all. */
#define BRIEF_OUTPUT_LINES 5U
#define BRIEF_VALUES 8
#define BRIEF_VALUE_FRAMES 3
#define MAX_NOT_KEPT_ROWS 10

static PRINTF(2) void row(const char *label, const char *format, ...)
{
	char text[8192];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!*text)
		return;
	printf("%s%*s:%s ", colour(BOLD), LABEL_WIDTH, label, colour(PLAIN));
	print_wrapped(LABEL_WIDTH + 2, text);
}

void info_print_row(const char *label, const char *text)
{
	row(label, "%s", text ?: "");
}

static void print_place(const struct record *record)
{
	const struct cgroup_names *cgroup = &record->cgroup;
	info_print_row("User unit", cgroup->user_unit);
	if (cgroup->pod_uid)
		row("Pod", "%s/%s (%s)", record->pod.namespace ?: "", record->pod.name ?: "", cgroup->pod_uid);
	if (cgroup->container_id && record->pod.container)
		row("Container", "%s %.12s (%s)", record->pod.container, cgroup->container_id, cgroup->runtime ?: "");
	else if (cgroup_is_in_machine(cgroup))
		row("Container", "%s (%s)", cgroup->container_id, cgroup->runtime);
	else if (cgroup->container_id)
		row("Container", "%.12s (%s)", cgroup->container_id, cgroup->runtime ?: "");
	info_print_row("Host", record->hostname);
}

static void print_answer(const struct record *record, const struct history *history)
{
	static const char *const titles[] = {
		[KIND_CRASH] = "Crashed", [KIND_SNAPSHOT] = "Snapshot", [KIND_OOM] = "OOM kill"
	};

	AUTO_FREE char *what = describe_crashed(record);
	AUTO_FREE char *message = text_one_line(record->message ?: ""), *seen = history_describe(history, record);
	AUTO_FREE char *bug = describe_bug(record, history);

	info_print_row(titles[record->kind], what);
	info_print_row("Cause", record->cause);
	info_print_row("Message", message);
	info_print_row("Where", record->location);
	info_print_row("Seen", seen);
	info_print_row("Bug", bug);
}

/* Each line is marked, so that none can pass for one of ours. */
static void print_last_output(const struct record *record, size_t max_lines)
{
	AUTO_FREE char *text = text_printable_lines(record->last_output);
	AUTO(text_list_free) struct text_list lines = { 0 };
	for (char *rest = text, *line; !is_empty(rest) && (line = strsep(&rest, "\n"));)
		text_list_add(&lines, "%s", line);

	printf("\nLast output");
	if (record->last_output_shared)
		printf(", from a log that others may have written to");
	if (lines.count > max_lines)
		printf(" (%zu of %zu lines)", max_lines, lines.count);
	puts(":");
	for (size_t i = sub_or_zero(lines.count, max_lines); i < lines.count; i++)
		printf("| %s\n", lines.items[i]);
}

/* In the record, each file's line is followed by some of its fdinfo, and then by an empty line. */
static void print_open_files(const struct record *record)
{
	AUTO_FREE char *text = text_printable_lines(record->proc.open_fds);
	size_t count = 0;
	bool starts_file = true;
	puts("\nOpen files:");
	for (char *rest = text, *line; (line = strsep(&rest, "\n")); starts_file = !*line) {
		if (!starts_file || !strchr(line, ':'))
			continue;
		printf("%5.*s  %s\n", (int)strcspn(line, ":"), line, strchr(line, ':') + 1);
		count++;
	}
	if (known_or(record->state.open_files, 0) > count)
		printf("       and %" PRIu64 " more\n", record->state.open_files - count);
}

static void print_values(const struct record *record)
{
	FOREACH_N(value, record->values.items, record->values.count) {
		if (value == record->values.items)
			puts("\nArguments and local variables:");
		AUTO_FREE char *function = text_printable(value->function ?: "");
		AUTO_FREE char *pair = text_format("%s=%s", value->name ?: "", value->value ?: ""),
			       *printable = text_printable(pair);
		if (value == record->values.items || value[-1].frame != value->frame)
			printf("#%-2" PRIu64 " %s\n", value->frame, function);
		printf("    %s\n", printable);
	}
}

/* A line for each frame, without what the compiler has not kept. */
static void print_values_briefly(const struct record *record)
{
	const struct value *value = record->values.items, *end = value + record->values.count;
	for (size_t lines = 0; value && value < end && lines < BRIEF_VALUE_FRAMES;) {
		uint64_t frame = value->frame;
		AUTO_FREE char *text = NULL;
		for (size_t count = 0; value < end && value->frame == frame; value++)
			if (!streq(value->value, "<optimized out>") && count++ < BRIEF_VALUES)
				text_append(&text, "%s=%s ", value->name ?: "", value->value ?: "");
		if (text && lines++ == 0)
			puts("\nArguments and local variables:");
		if (text)
			print_wrapped(printf("#%-2" PRIu64 " ", frame), text_trim(text));
	}
}

/* NULL if a whole cgroup was killed. */
static char *describe_process(const struct record *record)
{
	const struct process_names *process = &record->process;
	if (record->kind == KIND_OOM && record->pid == UNKNOWN)
		return NULL;
	char *who = text_format("%s[%" PRIu64 "]", process->comm ?: "", known_or(record->pid, 0));
	if (process->inner_pid != UNKNOWN)
		text_append(&who, ", PID %" PRIu64 " in its namespace", process->inner_pid);
	if (!is_empty(process->thread))
		text_append(&who, ", in thread %s", process->thread);
	return who;
}

static void print_identity(const struct record *record)
{
	info_print_row("ID", record->id);
	row("Time", "%s (%s ago)", time_label_local(record_time(record)).text, age_label(record_time(record)).text);
}

static void print_process(const struct record *record, bool is_from_this_machine, bool shows_all)
{
	const struct process_names *process = &record->process;
	AUTO_FREE char *who = describe_process(record), *service = record_service(record),
		       *signal_text = describe_signal(record);
	if (shows_all) {
		info_print_row("Service", service);
		info_print_row("Program", record_program(record));
		info_print_row("Executable", process->exe);
	}
	info_print_row("Process", who);
	info_print_row("Command", process->cmdline);
	info_print_row("Signal", signal_text);
	if (is_from_this_machine)
		info_print_row("User", account_user_label(record->uid).text);
	else if (record->uid != UNKNOWN)
		row("User", "%" PRIu64, record->uid);
	if (shows_all || !streq(service, record->cgroup.unit))
		info_print_row("Unit", record->cgroup.unit);
	print_place(record);
}

static void print_hold(const struct record *record)
{
	if (record->hold_usec == UNKNOWN)
		return;
	AUTO_FREE char *text = text_copy(duration_label(record->hold_usec).text);
	if (record->method)
		text_append(&text, ", method %s", record->method);
	if (record->released_early)
		text_append(&text, ", released early");
	if (record->through_memory)
		text_append(&text, ", through memory");
	info_print_row("Held", text);
}

static void print_excluded(const struct record *record)
{
	AUTO_FREE char *text = NULL;
	FOREACH_N(kind, record->excluded.items, record->excluded.count) {
		if (text)
			text_append(&text, ", ");
		text_append(&text, "%s memory", *kind);
	}
	info_print_row("Left out", text);
}

static void print_outcome(const struct record *record, const char *with_core)
{
	if (record->pinned)
		row("Outcome", "%s, pinned", outcome_names[record->outcome]);
	else
		info_print_row("Outcome", outcome_names[record->outcome]);
	info_print_row("Reason", record->reason);
	if (with_core)
		row("Core", "in %s, of the same bug", with_core);
}

static void print_files(const struct record *record)
{
	info_print_row("Rule", record->rule);
	info_print_row("Imported", record->imported_from);
	if (record->redacted)
		info_print_row("Redacted", "without any of the process's data");
	info_print_row("Core", record->core);
	if (record->core)
		row("Size", "%s on disk, of %s", size_label(known_or(record->disk_bytes, 0)).text,
		    size_label(known_or(record->core_bytes, 0)).text);
	print_excluded(record);
	info_print_row("JVM report", record->hs_err);
	info_print_row("Signature", record->signature);
}

static void print_capture(const struct record *record)
{
	info_print_row("Stacks", record->stacks);
	print_hold(record);
	if (record->oom_kills != UNKNOWN)
		row("OOM kills", "%" PRIu64 " on the machine, while its old memory was kept", record->oom_kills);
	info_print_row("Not direct", record->not_direct);
	info_print_row("Not early", record->not_early);
}

static void print_binaries(const struct record *record)
{
	AUTO_FREE char *build_id = describe_build_id(record), *package = describe_package(record);
	info_print_row("Build ID", build_id);
	info_print_row("Package", package);
	FOREACH_N(id, record->missing_symbols.items, record->missing_symbols.count) {
		const char *path = "";
		FOREACH_N(binary, record->binaries.items, record->binaries.count)
			if (streq(binary->build_id, *id))
				path = binary->path ?: "";
		row("No symbols", "build ID %s %s", *id, path);
	}
	if (record->symbols_error)
		row("Symbols", "%s It is asked again.", record->symbols_error);

	size_t not_kept = 0;
	FOREACH_N(binary, record->binaries.items, record->binaries.count) {
		if (binary->error && ++not_kept <= MAX_NOT_KEPT_ROWS)
			row("Not kept", "%s: %s", binary->path ?: "", binary->error);
	}
	if (not_kept > MAX_NOT_KEPT_ROWS)
		row("Not kept", "%zu more, which --json lists", not_kept - MAX_NOT_KEPT_ROWS);
}

/* name is NULL where the label says all. */
static void print_task(const char *label, const char *name, const struct task *task)
{
	AUTO_FREE char *text = text_copy("");
	if (name)
		text_append(&text, "%s: ", name);
	text_append(&text, "%s", task_state_names[task->state]);
	if (task->address)
		text_append(&text, ", at %s", task->address);
	if (task->record_only)
		text_append(&text, " (only the record, because of UploadRepeats)");
	if (task->thinned)
		text_append(&text, " (counted in another event of its bug)");
	if (task->error && task->attempts == 1)
		text_append(&text, " after 1 attempt: %s", task->error);
	else if (task->error)
		text_append(&text, " after %" PRIu64 " attempts: %s", known_or(task->attempts, 0), task->error);
	if (known_or(task->next_usec, 0) > clock_realtime())
		text_append(&text, " Next try at %s.", time_label_local(task->next_usec).text);
	info_print_row(label, text);
}

static void print_tasks(const struct record *record)
{
	if (record->steps.trace.error)
		print_task("Step", "trace", &record->steps.trace);
	if (record->steps.retrace.error)
		print_task("Step", "retrace", &record->steps.retrace);
	if (record->steps.preview.error)
		print_task("Step", "preview", &record->steps.preview);
	if (record->steps.compress.error)
		print_task("Step", "compress", &record->steps.compress);
	if (record->steps.announce.error)
		print_task("Step", "announce", &record->steps.announce);
	FOREACH_N(hook, record->hooks.items, record->hooks.count)
		print_task("Hook", hook->name, hook);
	if (record->upload.state != TASK_NEW)
		print_task("Upload", NULL, &record->upload);
	if (record->sentry.state != TASK_NEW)
		print_task("Sentry", NULL, &record->sentry);
}

/* The files that a record from elsewhere names are not here. */
static struct record *prepare(const struct command *command, const struct record *record)
{
	if (!is_elsewhere(crash_selector(command)))
		return crash_with_paths(&command->store, record);

	struct record *shown = record_copy(record);
	text_replace(&shown->core, NULL);
	text_replace(&shown->stacks, NULL);
	text_replace(&shown->hs_err, NULL);
	return shown;
}

static int print_json(const struct command *command)
{
	AUTO_RECORD struct record *record = describe_select(command, NULL);
	if (!record)
		return EXIT_FAILURE;

	AUTO_RECORD struct record *shown = prepare(command, record);
	AUTO_FREE char *json = record_format(shown, RECORD_FOR_TERMINAL);
	puts(json);
	return 0;
}

void info_print_answer(const struct command *command, const struct record *record, const char *bundle)
{
	AUTO_FREE char *who = describe_process(record), *signal_text = describe_signal(record);
	AUTO_FREE char *stacks =
		text_printable_lines((command->values[OPTION_ALL] ? record->trace : record->overview) ?: "");
	uint64_t parent = text_field_number(record->proc.status, "PPid:");
	if (parent != UNKNOWN)
		text_append(&who, ", child of PID %" PRIu64, parent);
	print_answer(record, &(struct history){ 0 });
	info_print_row("Process", who);
	info_print_row("Command", record->process.cmdline);
	info_print_row("Signal", signal_text);
	if (!command->store.is_scratch)
		info_print_row("ID", record->id);
	info_print_row("Core", record->core);
	if (record->kind == KIND_SNAPSHOT)
		info_print_row("Paused", duration_label(known_or(record->hold_usec, 0)).text);
	if (!record->trace || (command->values[OPTION_FULL] && record->outcome != OUTCOME_COMPLETE))
		info_print_row("Reason", record->reason);
	print_binaries(record);
	info_print_row("Bundle", bundle);
	if (*stacks)
		printf("\n%s", stacks);
}

/* The crashed thread, its values and its output come before the other threads. */
static void print_stacks(const struct record *record, bool shows_all)
{
	const char *text = record->trace;
	if (!shows_all && !is_empty(record->overview))
		text = record->overview;
	AUTO_FREE char *lines = text_printable_lines(text ?: "");
	const char *others = strchr(lines, '\0');
	if (text == record->overview)
		others = text_after(strstr(lines, "\n\n") ?: "", "\n") ?: others;

	if (*lines)
		printf("\n%.*s", (int)(others - lines), lines);
	else if (awaits_trace(record))
		info_print_row("Trace", "none yet; corecatchd makes it");
	if (shows_all)
		print_values(record);
	else
		print_values_briefly(record);
	if (record->last_output)
		print_last_output(record, shows_all ? SIZE_MAX : BRIEF_OUTPUT_LINES);
	fputs(others, stdout);
}

int verb_info(struct command *command)
{
	if (command->values[OPTION_JSON])
		return print_json(command);
	struct history history = { 0 };
	AUTO_RECORD struct record *record = describe_select(command, &history);
	if (!record)
		return EXIT_FAILURE;

	bool shows_all = command->values[OPTION_ALL];
	AUTO_RECORD struct record *shown = prepare(command, record);
	AUTO_FREE char *with_core = crash_find_core_of_bug(command, record);
	command_page(command);
	print_answer(shown, &history);
	print_identity(shown);
	print_outcome(shown, with_core);
	print_stacks(record, shows_all);

	putchar('\n');
	print_process(shown, !is_elsewhere(crash_selector(command)) && !record_is_imported(record), shows_all);
	describe_state(shown, info_print_row);
	print_files(shown);
	if (shows_all)
		print_capture(shown);
	print_binaries(shown);
	print_tasks(shown);
	if (record->proc.open_fds && shows_all)
		print_open_files(record);
	return 0;
}
