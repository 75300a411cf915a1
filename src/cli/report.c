/* corecatch report: a ticket in Markdown. Whatever the process may have chosen stands in a code span or block. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/describe.h"
#include "cli/elsewhere.h"
#include "cli/select.h"

/* Markdown ends code only at a run of backticks as long as the one that began it. */
static char *make_fence(const char *text, size_t least_length)
{
	size_t length = least_length;
	for (const char *run = strchr(text, '`'); run; run = strchr(run, '`')) {
		size_t run_length = strspn(run, "`");
		length = MAX(length, run_length + 1);
		run += run_length;
	}
	return memset(must(calloc(1, length + 1)), '`', length);
}

static char *code_span(const char *text)
{
	AUTO_FREE char *line = text_one_line(text), *fence = make_fence(line, 1);
	if (strchr(line, '`'))
		return text_format("%s %s %s", fence, line, fence);
	return text_format("%s%s%s", fence, *line ? line : " ", fence);
}

static void print_plain_item(const char *label, const char *text)
{
	if (!is_empty(text))
		printf("- **%s:** %s\n", label, text);
}

static void print_item(const char *label, const char *text)
{
	if (is_empty(text))
		return;
	AUTO_FREE char *span = code_span(text);
	print_plain_item(label, span);
}

static void print_block(const char *title, const char *text)
{
	if (is_empty(text))
		return;
	AUTO_FREE char *lines = text_printable_lines(text), *fence = make_fence(lines, 3);
	if (!text_ends_with(lines, "\n"))
		text_append(&lines, "\n");
	printf("\n## %s\n\n%stext\n%s%s\n", title, fence, lines, fence);
}

static void print_answer(const struct record *record, const char *seen, const char *bug)
{
	AUTO_FREE char *crashed = describe_crashed(record), *title = code_span(crashed);
	AUTO_FREE char *place = code_span(record->location ?: ""), *signal_text = describe_signal(record);
	if (record->kind == KIND_SNAPSHOT)
		printf("# A snapshot of %s", title);
	else if (record->kind == KIND_OOM)
		printf("# %s was killed for want of memory", title);
	else
		printf("# %s crashed with %s", title, signal_label(record->signal).text);
	if (!is_empty(record->location))
		printf(" in %s", place);
	puts("\n");

	print_item("Cause", record->cause);
	print_item("Message", record->message);
	print_item("Where", record->location);
	print_plain_item("Signal", signal_text);
	print_item("Signature", record->signature);
	print_plain_item("Seen", seen);
	print_item("Bug", bug);
}

static void print_version(const struct record *record)
{
	AUTO_FREE char *package = describe_package(record), *build_id = describe_build_id(record);
	puts("\n## Version\n");
	print_item("Package", package);
	print_item("Executable", record->process.exe);
	print_item("Build ID", build_id);
	print_item("Architecture", record->architecture);
}

static void print_crash(const struct record *record, const char *with_core)
{
	puts("\n## This crash\n");
	print_item("ID", record->id);
	print_plain_item("Time", time_label(record_time(record)).text);
	print_item("Host", record->hostname);
	print_item("Unit", record->cgroup.unit);
	print_item("Pod", record->pod.name);
	print_item("Container", record->pod.container);
	print_item("Thread", record->process.thread);
	print_plain_item("Outcome", outcome_names[record->outcome]);
	print_item("Reason", record->reason);
	print_item("Same bug, with a core", with_core);
	describe_state(record, print_plain_item);
}

int verb_report(struct command *command)
{
	struct history history = { 0 };
	AUTO_RECORD struct record *record = describe_select(command, &history);
	if (!record)
		return EXIT_FAILURE;

	AUTO_FREE char *seen = history_describe(&history, record), *bug = describe_bug(record, &history);
	if (is_elsewhere(crash_selector(command)))
		text_set(&seen, "not known from one crash; `corecatch top --fleet` counts them");
	command_page(command);
	print_answer(record, seen, bug);
	print_version(record);
	AUTO_FREE char *with_core = crash_find_core_of_bug(command, record);
	print_crash(record, with_core);
	print_block("Trace", record->trace);
	if (command->values[OPTION_ARGUMENTS])
		print_block("Arguments", record->process.cmdline);
	if (command->values[OPTION_LAST_OUTPUT] && record->last_output_shared)
		log_line(LOG_NOTICE,
		         "corecatch: the last output is left out, since others may have written to its log; "
		         "\"corecatch info\" shows it.");
	else if (command->values[OPTION_LAST_OUTPUT])
		print_block("Last output", record->last_output);
	return 0;
}
