/* From the tracer's data to the fields of a record. */
#include "explain/answer.h"

#include "crash/cause.h"
#include "explain/names.h"
#include "explain/roles.h"
#include "explain/signature.h"
#include "explain/text.h"
#include "store/binaries.h"

/* From this version on, a message is proved to be the process's own. */
#define ANSWER_VERSION 2
#define MAX_VALUE_BYTES 200

static void take_caught_signal(struct record *record, const struct findings *findings)
{
	const struct caught_signal *caught = &findings->caught;
	if (caught->number == UNKNOWN)
		return;
	if (caught->number != record->signal)
		record->original_signal = caught->number;
	record->fault_address = known_or(caught->fault_address, record->fault_address);
	if (caught->sender_uid != UNKNOWN && record->sender.uid == UNKNOWN) {
		record->sender.uid = caught->sender_uid;
		record->sender.pid = caught->sender_pid;
	}
}

static bool is_exiting(const struct stack *stack)
{
	FOREACH_N(frame, stack->native.items, stack->native.count)
		if (module_is_runtime(frame->module) &&
		    (streq(frame->function, "exit") || streq(frame->function, "__GI_exit")))
			return true;
	return false;
}

/* What else was going on, and often explains a crash that its own frames do not. */
static void add_circumstances(struct record *record, const struct findings *findings)
{
	if (!record->cause || findings->was_sent || record->kind != KIND_CRASH)
		return;
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (streq(binary->error, BINARY_OVERWRITTEN_TEXT) && findings->is_fault)
			text_append(&record->cause,
			            " %s was overwritten while it was loaded, which is the likely reason.",
			            binary->path);
	for (size_t i = 1; i < findings->stack_count; i++)
		if (is_exiting(&findings->stacks[i]))
			text_append(&record->cause,
			            " Another thread was in exit(), which destroys the static objects.");
}

static void take_cause(struct record *record, const struct findings *findings, uint64_t system_call,
                       bool has_watchdog_run_out)
{
	struct cause_hints hints = {
		.signal_code = record->signal_code,
		.system_call = system_call,
		.was_raised_again = findings->was_raised_again,
		.is_overflow = findings->is_overflow,
		.is_wild_jump = findings->is_wild_jump,
		.own_signal = findings->own_signal,
		.instruction = findings->instruction,
		.mapped_file = findings->mapped_file,
		.mapped_offset = findings->mapped_offset,
		.is_watchdog = has_watchdog_run_out &&
		               (record->sender.uid != UNKNOWN || findings->own_signal == OWN_SIGNAL_PASSED_ON),
		.runtime_cause = findings->cause,
	};
	if (findings->was_raised_again)
		hints.signal_code = findings->caught.code;
	free(TAKE(record->cause, cause_describe(record, hints)));
	if (findings->is_in_handler) {
		struct record crash = *record;
		crash.kind = KIND_CRASH;
		crash.signal = findings->caught.number;
		hints.was_raised_again = false;
		AUTO_FREE char *cause = cause_describe(&crash, hints);
		text_set(&record->cause, "It has crashed, and is stuck in its own handler. %s", cause);
		if (findings->hang && !text_after(findings->hang, "Nothing"))
			text_append(&record->cause, " %s", findings->hang);
	} else if (findings->hang) {
		text_replace(&record->cause, findings->hang);
	}
	add_circumstances(record, findings);
}

static void take_values(struct record *record, const struct findings *findings)
{
	record_forget_values(record);
	FOREACH_N(variable, findings->variables, findings->variable_count)
		*APPEND(record->values.items, record->values.count) = (struct value){
			.frame = variable->frame,
			.function = name_make_plain(findings->stacks->native.items[variable->frame].function ?: ""),
			.name = must(strndup(variable->name, MAX_VALUE_BYTES)),
			.value = must(strndup(variable->value, MAX_VALUE_BYTES)),
		};
}

/* An older stacks core lacks Python's frames, and the full core may have gone since they were found in it. */
static void keep_python_frames(const struct record *record, struct findings *findings)
{
	struct stack *stack = findings->stacks;
	if (stack->language != LANGUAGE_NONE || !text_after(record->trace ?: "", "Python frames of "))
		return;
	stack->language = LANGUAGE_PYTHON;
	text_replace(&findings->remark, NULL);
	FOREACH_N(frame, record->stack.items, record->stack.count)
		if (frame->address == UNKNOWN)
			*APPEND(stack->script.items, stack->script.count) =
				(struct stack_frame){ .function = text_copy_or_null(frame->function),
				                      .file = text_copy_or_null(frame->file),
				                      .line = known_or(frame->line, 0) };
}

static size_t count_names_and_lines(const struct record *record)
{
	size_t count = 0;
	FOREACH_N(frame, record->stack.items, record->stack.count)
		count += (frame->function != NULL) + (frame->file != NULL);
	return count;
}

/* Debug files may be gone by now, and so may the core in which a runtime's report was found. */
static bool is_poorer(const struct record *record, const struct findings *findings)
{
	AUTO_RECORD struct record *newer = record_new(0);
	signature_store_stack(findings, newer);
	if (!record->trace || record->answer_version != ANSWER_VERSION)
		return false;
	/* Without its script's frames, a signature would never equal that of a new crash. */
	return streq(findings->remark, PYTHON_NEEDS_CORE) ||
	       count_names_and_lines(newer) < count_names_and_lines(record);
}

void answer_take(struct record *record, struct findings *findings, uint64_t system_call, bool has_watchdog_run_out)
{
	keep_python_frames(record, findings);
	if (is_poorer(record, findings))
		return;

	take_caught_signal(record, findings);
	if (findings->message || !record->message || record->answer_version != ANSWER_VERSION) {
		take_cause(record, findings, system_call, has_watchdog_run_out);
		text_replace(&record->message, findings->message);
	}
	signature_store_stack(findings, record);
	if (record->kind != KIND_SNAPSHOT)
		signature_take(findings, record);
	text_replace(&record->location, NULL);
	bool is_known = findings->own_signal != OWN_SIGNAL_OF_UNKNOWN_THREAD;
	if (record->kind == KIND_SNAPSHOT)
		is_known = findings->is_in_handler || findings->stacks->is_named;
	if (is_known)
		record->location = location_find(findings, findings->stacks);
	free(TAKE(record->trace, findings_format(findings, record)));
	free(TAKE(record->overview, findings_format_briefly(findings, record)));
	take_values(record, findings);
	text_replace(&record->package, findings->package);
	text_replace(&record->version, findings->version);
	record->answer_version = ANSWER_VERSION;
}
