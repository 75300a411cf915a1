/* From the tracer's data to the fields of a record. */
#include "explain/answer.h"

#include "crash/cause.h"
#include "explain/names.h"
#include "explain/signature.h"
#include "explain/text.h"

/* From this version on, a message is proved to be the process's own. */
#define ANSWER_VERSION 2
#define MAX_VALUE_BYTES 200

static void take_caught_signal(struct record *record, const struct tracing *tracing)
{
	const struct caught_signal *caught = &tracing->caught;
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

static void take_cause(struct record *record, const struct tracing *tracing, uint64_t system_call,
                       bool has_watchdog_run_out)
{
	struct cause_hints hints = {
		.signal_code = record->signal_code,
		.system_call = system_call,
		.was_raised_again = tracing->was_raised_again,
		.is_overflow = tracing->is_overflow,
		.is_wild_jump = tracing->is_wild_jump,
		.instruction = tracing->instruction,
		.mapped_file = tracing->mapped_file,
		.mapped_offset = tracing->mapped_offset,
		.is_watchdog = record->sender.uid != UNKNOWN && has_watchdog_run_out,
		.runtime_cause = tracing->cause,
	};
	if (tracing->was_raised_again)
		hints.signal_code = tracing->caught.code;
	free(TAKE(record->cause, cause_describe(record, hints)));
}

static void take_signature(struct record *record, const struct tracing *tracing)
{
	struct text_list names;
	signature_frames(tracing, &names);
	TEXTS_CLEAR(record->frames);
	record->frames.items = names.items;
	record->frames.count = names.count;
	record->frames.is_present = true;

	/* Where no frame has a name, the program has to tell one bug from another. */
	AUTO_FREE char *program = text_escape(record_executable(record));
	if (names.count == 0)
		names = (struct text_list){ .items = &program, .count = 1 };
	AUTO_FREE char *signature = signature_make(known_or(record->signal, 0), names.items, names.count);
	SWAP(record->signature, signature);
	if (signature && !streq(signature, record->signature))
		SWAP(record->previous_signature, signature);
	record->signature_version = SIGNATURE_VERSION;
}

static void take_values(struct record *record, const struct tracing *tracing)
{
	record_forget_values(record);
	FOREACH_N(variable, tracing->variables, tracing->variable_count)
		*APPEND(record->values.items, record->values.count) = (struct value){
			.frame = variable->frame,
			.function = name_make_plain(tracing->stacks->native.items[variable->frame].function ?: ""),
			.name = must(strndup(variable->name, MAX_VALUE_BYTES)),
			.value = must(strndup(variable->value, MAX_VALUE_BYTES)),
		};
}

/* An older stacks core lacks Python's frames, and the full core may have gone since they were found in it. */
static void keep_python_frames(const struct record *record, struct tracing *tracing)
{
	struct stack *stack = tracing->stacks;
	if (stack->language != LANGUAGE_NONE || !text_after(record->trace ?: "", "Python frames of "))
		return;
	stack->language = LANGUAGE_PYTHON;
	text_replace(&tracing->remark, NULL);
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
static bool is_poorer(const struct record *record, const struct tracing *tracing)
{
	AUTO_RECORD struct record *newer = record_new(0);
	signature_store_stack(tracing, newer);
	return record->trace && record->signature_version == SIGNATURE_VERSION &&
	       record->answer_version == ANSWER_VERSION && count_names_and_lines(newer) < count_names_and_lines(record);
}

void answer_take(struct record *record, struct tracing *tracing, uint64_t system_call, bool has_watchdog_run_out)
{
	keep_python_frames(record, tracing);
	if (is_poorer(record, tracing))
		return;

	take_caught_signal(record, tracing);
	if (tracing->message || !record->message || record->answer_version != ANSWER_VERSION) {
		take_cause(record, tracing, system_call, has_watchdog_run_out);
		text_replace(&record->message, tracing->message);
	}
	if (record->kind != KIND_SNAPSHOT)
		take_signature(record, tracing);
	free(TAKE(record->location, location_find(tracing)));
	free(TAKE(record->trace, tracing_format(tracing, record)));
	signature_store_stack(tracing, record);
	take_values(record, tracing);
	text_replace(&record->package, tracing->package);
	text_replace(&record->version, tracing->version);
	record->answer_version = ANSWER_VERSION;
}
