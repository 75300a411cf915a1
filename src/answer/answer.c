/* From the tracer's data to the fields of a record. */
#include "answer/answer.h"

#include "answer/logs.h"
#include "answer/names.h"
#include "answer/signature.h"
#include "answer/text.h"
#include "crash/cause.h"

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

static void take_cause(struct record *record, const struct tracing *tracing, uint64_t system_call)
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
		.is_watchdog = record->sender.uid != UNKNOWN && logs_show_watchdog(record),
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
			.name = text_copy_or_null(variable->name),
			.value = text_copy_or_null(variable->value),
		};
}

/* Python's frames come from the full core, which may have gone since an earlier trace. Those of that one then stay. */
static void take_trace(struct record *record, struct tracing *tracing)
{
	AUTO_FREE char *scripts = NULL;
	if (tracing->stack_count > 0 && tracing->stacks->language == LANGUAGE_NONE)
		scripts = trace_copy_python_frames(record->trace ?: "");
	if (scripts)
		text_replace(&tracing->remark, NULL);
	else
		free(TAKE(record->location, location_find(tracing)));
	if (!scripts || record->stack.count == 0)
		signature_store_stack(tracing, record);

	AUTO_FREE char *text = tracing_format(tracing, record);
	text_set(&record->trace, "%s%s", scripts ?: "", text);
}

/* Debug files may be gone by now, and so may the core in which a runtime's report was found. */
static bool is_poorer(const struct record *record, const struct tracing *tracing)
{
	if (!record->trace || record->signature_version != SIGNATURE_VERSION || answer_is_unproved(record))
		return false;
	AUTO_FREE char *text = tracing_format(tracing, record);
	return trace_count_knowledge(text) < trace_count_knowledge(record->trace);
}

bool answer_take(struct record *record, struct tracing *tracing, const struct settings *settings, uint64_t system_call)
{
	if (is_poorer(record, tracing))
		return false;

	take_caught_signal(record, tracing);
	bool keeps_message = record->message && !tracing->message && !answer_is_unproved(record);
	if (!keeps_message) {
		take_cause(record, tracing, system_call);
		text_replace(&record->message, NULL);
	}
	if (tracing->message && settings->last_output_bytes > 0)
		text_replace(&record->message, tracing->message);
	if (record->kind != KIND_SNAPSHOT)
		take_signature(record, tracing);
	take_trace(record, tracing);
	take_values(record, tracing);
	record->answer_version = ANSWER_VERSION;
	return true;
}

void answer_move(struct record *to, struct record *from)
{
	SWAP(to->binaries, from->binaries);
	to->binaries_by_path = from->binaries_by_path;
	SWAP(to->pod, from->pod);
	SWAP(to->last_output, from->last_output);
	to->last_output_shared = from->last_output_shared;
	to->answer_version = from->answer_version;

	to->original_signal = from->original_signal;
	to->fault_address = from->fault_address;
	SWAP(to->sender, from->sender);
	SWAP(to->cause, from->cause);
	SWAP(to->message, from->message);
	SWAP(to->location, from->location);
	SWAP(to->trace, from->trace);
	SWAP(to->stack, from->stack);
	SWAP(to->values, from->values);
	SWAP(to->missing_symbols, from->missing_symbols);
	SWAP(to->symbols_error, from->symbols_error);
	SWAP(to->steps.symbols, from->steps.symbols);

	SWAP(to->frames, from->frames);
	SWAP(to->signature, from->signature);
	SWAP(to->previous_signature, from->previous_signature);
	to->signature_version = from->signature_version;
	SWAP(to->build_id, from->build_id);
	SWAP(to->script_id, from->script_id);
	SWAP(to->package, from->package);
	SWAP(to->version, from->version);
}

bool answer_output_is_shared(const struct record *record)
{
	return record->last_output &&
	       (record->last_output_shared || !record->stderr_is_socket || record->pod.container);
}

bool answer_is_unproved(const struct record *record)
{
	return record->message && known_or(record->answer_version, 1) < ANSWER_VERSION;
}

/* Such a message is one or two pieces of the output, with ": " or " (at " between them. */
static bool may_be_from_output(const struct record *record)
{
	AUTO_FREE char *start = text_copy(record->message);
	start[strcspn(start, "\n")] = '\0';
	for (const char *const *mark = (const char *const[]){ ": ", " (at ", NULL }; *mark; mark++)
		if (strstr(start, *mark))
			*strstr(start, *mark) = '\0';
	return !record->hs_err && strstr(record->last_output, start);
}

void answer_withdraw_unproved(struct record *record)
{
	record->last_output_shared = answer_output_is_shared(record);
	if (!answer_is_unproved(record))
		return;
	record->answer_version = ANSWER_VERSION;
	if (!record->last_output_shared || !may_be_from_output(record))
		return;

	text_replace(&record->message, NULL);
	struct cause_hints hints = { .signal_code = record->signal_code, .system_call = UNKNOWN };
	free(TAKE(record->cause, cause_describe(record, hints)));
}
