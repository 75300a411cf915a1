/* A line of the file has a bug's answer, or only the signature of a repeat. */
#include "cli/watch/answers.h"

#include <sys/file.h>

#include "answer/bundle/bundle.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/describe.h"
#include "cli/hangs.h"
#include "cli/own_capture.h"
#include "process/interpreters.h"

/* The tracer searches no more than this of a heap for a runtime's report. */
#define SMALL_HEAP_BYTES (128 * MIB)

struct crash {
	json_t *earlier; /* the lines so far */
	json_t *line;
	const char *executable;
};

struct answers answers_new(struct command *command)
{
	struct answers answers = { .command = command, .fd = child_buffer("") };
	fcntl(answers.fd, F_SETFL, O_APPEND);
	return answers;
}

static json_t *read_lines(const struct answers *answers)
{
	json_t *lines = must(json_array());
	AUTO_FILE FILE *file = fdopen(reopen(answers->fd, O_RDONLY), "r");
	for (json_t *line; file && (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));)
		json_array_append_new(lines, line);
	return lines;
}

static void add_line(const struct answers *answers, const json_t *line)
{
	AUTO_FREE char *text = must(json_dumps(line, JSON_COMPACT));
	write_all(answers->fd, text, strlen(text));
}

/* The first with this value, or NULL. */
static json_t *find_line(const json_t *lines, const char *key, const char *value)
{
	for (size_t i = 0; !is_empty(value) && i < json_array_size(lines); i++)
		if (streq(object_text(json_array_get(lines, i), key), value))
			return json_array_get(lines, i);
	return NULL;
}

static bool has_seen_stack(void *context, uint64_t stack_key)
{
	struct crash *crash = context;
	struct label key = hash_label(stack_key ^ hash_text(crash->executable));
	const json_t *same = find_line(crash->earlier, "stack_key", stack_key != 0 ? key.text : NULL);
	object_set_text(crash->line, "stack_key", key.text);
	if (same)
		object_set_text(crash->line, "signature", object_text(same, "signature"));
	return same;
}

/* The native stack is the same for all that a runtime dies of, and for all that is thrown from one place. */
static bool stack_tells_bug(const struct record *record)
{
	FOREACH_N(frame, record->stack.items, record->stack.count)
		if (text_after(frame->function ?: "", "runtime.") || strstr(frame->function ?: "", "terminate"))
			return false;
	enum interpreter interpreter = interpreter_of(record->process.exe);
	return record->signature && (interpreter == INTERPRETER_NONE || interpreter == INTERPRETER_PYTHON);
}

/* What a program has said before it aborted may lie only in its heap, and so does the error of Node and .NET. */
static bool needs_heap(const struct living *living, const char *executable)
{
	enum interpreter interpreter = interpreter_of(executable);
	return living->signal.si_signo != SIGSEGV &&
	       (process_private_bytes(&living->process) <= SMALL_HEAP_BYTES || interpreter == INTERPRETER_NODE ||
	        interpreter == INTERPRETER_DOTNET);
}

/* The answer is written in one piece, since the command goes on writing to the same place. */
static void buffer_output(void)
{
	static char buffer[MIB];
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
}

/* summary.json is uploaded with the bundles, so it has no more than they have. */
static void describe_bug_in(json_t *line, const struct command *command, struct record *record, const char *bundle)
{
	if (command->values[OPTION_REDACT])
		record_redact(record);
	json_t *bug = object_child(line, "bug");
	object_set_text(bug, "kind", kind_names[record->kind]);
	object_set_text(bug, "signature", record->signature);
	object_set_text(bug, "program", program_name(record_program(record)));
	object_set_text(bug, "command", record->process.cmdline);
	object_set_text(bug, "cause", record->cause);
	object_set_text(bug, "message", record->message);
	object_set_text(bug, "location", record->location);
	object_set_text(bug, "stack", record->overview);
	json_object_set_new(bug, "failed_command", json_false());
	object_set_text(bug, "bundle", is_empty(bundle) ? NULL : path_basename(bundle));
}

void answers_add_crash(const struct answers *answers, const struct living *living, int socket_fd, size_t number)
{
	struct command *command = answers->command;
	AUTO(own_capture_close) struct own_capture capture = OWN_CAPTURE_NEW;
	reader_start(&capture.reader);
	AUTO_JSON json_t *earlier = read_lines(answers), *line = json_pack("{s:I}", "number", (json_int_t)number);
	struct process_names names;
	process_read_names(&living->process, &names);
	object_set_text(line, "command_line", names.cmdline);
	capture.pid = living->process.pid;
	capture.tid = living->process.tid;
	capture.signal_number = living->signal.si_signo;
	capture.socket_fd = socket_fd;
	capture.start_usec = clock_monotonic();
	capture.order = (struct order){
		.keep = command->values[OPTION_FULL] || needs_heap(living, names.exe) ? KEEP_FULL : KEEP_STACKS,
		.memory_fd = living->process.mem_fd,
		.has_seen = has_seen_stack,
		.context = &(struct crash){ .earlier = earlier, .line = line, .executable = names.exe ?: "" },
	};
	const struct record *record = own_capture_take(&capture, command);
	if (record)
		object_set_text(line, "signature", record->signature);
	if (record ? !stack_tells_bug(record) : !json_object_get(line, "signature"))
		json_object_del(line, "stack_key");

	const json_t *bug = json_object_get(find_line(earlier, "signature", object_text(line, "signature")), "bug");
	if (bug) {
		log_line(LOG_NOTICE, "corecatch: the same bug again, in %s, of %.200s", object_text(bug, "location"),
		         names.cmdline ?: "");
	} else if (record) {
		AUTO_FREE char *bundle = own_capture_export(&capture, command);
		AUTO_RECORD struct record *shown = own_capture_record_to_show(&capture, command);
		buffer_output();
		putchar('\n');
		info_print_answer(command, shown, bundle);
		describe_bug_in(line, command, shown, bundle);
	}
	add_line(answers, line);
}

void answers_add_hang(const struct answers *answers, struct snapshots snapshots, int tracer_fd)
{
	AUTO(hang_inquiry_free)
	struct hang_inquiry inquiry = { .command = answers->command, .snapshots = snapshots, .tracer_fd = tracer_fd };
	buffer_output();
	hangs_answer(&inquiry);
	if (inquiry.snapshots.count == 0)
		return;
	struct record *first = inquiry.snapshots.items[0];
	text_replace(&first->cause, inquiry.cause);
	text_replace(&first->location, inquiry.location);
	AUTO_JSON json_t *line = must(json_object());
	object_set_text(line, "command_line", first->process.cmdline);
	describe_bug_in(line, answers->command, first, inquiry.bundle);
	add_line(answers, line);
}

static void print_bug(const json_t *line)
{
	const json_t *bug = json_object_get(line, "bug");
	AUTO_FREE char *times = text_format("%" PRIu64 " x", object_number(bug, "count", 1)),
		       *place = text_unescape(object_text(bug, "location"));
	AUTO_FREE char *cause = text_unescape(object_text(bug, "cause")),
		       *command = text_unescape(object_text(line, "command_line"));
	log_line(LOG_NOTICE, "%7s  %s", times, cause);
	if (*place)
		log_line(LOG_NOTICE, "%7s  in %s", "", place);
	log_line(LOG_NOTICE, "%7s  of %s", "", command);
}

/* Prints those that have failed the command, or the others, and adds them to the summary. */
static void list_bugs(const json_t *lines, bool have_failed, const char *title, json_t *summary)
{
	for (size_t i = 0; i < json_array_size(lines); i++) {
		const json_t *line = json_array_get(lines, i);
		json_t *bug = json_object_get(line, "bug");
		if (!bug || json_is_true(json_object_get(bug, "failed_command")) != have_failed)
			continue;
		if (title)
			log_line(LOG_NOTICE, "corecatch: %s", TAKE(title, NULL));
		print_bug(line);
		json_array_append(summary, bug);
	}
}

/* Each test may have a "run" of its own, with one folder for all. So what the others have written stays. */
static void write_summary(const char *folder, json_t *summary)
{
	AUTO_CLOSE int folder_fd = open_at(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, 0);
	flock(folder_fd, LOCK_EX);
	AUTO_CLOSE int old_fd = open_regular(folder_fd, SUMMARY_NAME, O_RDONLY);
	AUTO_JSON json_t *all = json_loadfd(old_fd, 0, NULL) ?: must(json_array());
	for (size_t i = 0; i < json_array_size(summary); i++) {
		json_t *bug = json_array_get(summary, i),
		       *same = find_line(all, "signature", object_text(bug, "signature"));
		if (!same)
			json_array_append(all, bug);
		object_set_number(same, "count", object_number(same, "count", 0) + object_number(bug, "count", 0));
		if (json_is_true(json_object_get(bug, "failed_command")))
			json_object_set_new(same, "failed_command", json_true());
	}

	AUTO_FREE char *text = must(json_dumps(all, JSON_INDENT(2) | JSON_ENSURE_ASCII));
	text_append(&text, "\n");
	int r = replace_file(folder_fd, SUMMARY_NAME, text, 0600);
	if (r < 0)
		log_failure(r, "corecatch: %s/" SUMMARY_NAME " could not be written", folder);
}

void answers_sum_up(const struct answers *answers, const bool *has_failed_command)
{
	AUTO_JSON json_t *lines = read_lines(answers), *summary = must(json_array());
	for (size_t i = 0; i < json_array_size(lines); i++) {
		json_t *line = json_array_get(lines, i);
		json_t *first = find_line(lines, "signature", object_text(line, "signature")) ?: line,
		       *bug = json_object_get(first, "bug");
		uint64_t number = object_number(line, "number", UNKNOWN); /* a hang has none */
		object_set_number(bug, "count", object_number(bug, "count", 0) + 1);
		if (number != UNKNOWN && !has_failed_command[number])
			continue;
		json_object_set_new(bug, "failed_command", json_true());
		json_object_set(first, "command_line", json_object_get(line, "command_line"));
	}
	if (json_array_size(lines) > 0)
		fputc('\n', stderr);
	list_bugs(lines, false, "these crashes did not fail the command:", summary);
	list_bugs(lines, true, "the command has failed after these:", summary);
	if (answers->command->values[OPTION_OUTPUT])
		write_summary(answers->command->values[OPTION_OUTPUT], summary);
}
