/* From the tracer's data to the fields of a record. */
#include "trace/answer.h"

#include "policy/cause.h"
#include "trace/logs.h"
#include "trace/signature.h"
#include "trace/text.h"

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
	while (record->frames.count > 0)
		free(record->frames.items[--record->frames.count]);
	free(record->frames.items);
	record->frames.items = names.items;
	record->frames.count = names.count;
	record->frames.is_present = true;

	/* Where no frame has a name, the program has to tell one bug from another. */
	AUTO_FREE char *program = text_escape(record_executable(record));
	if (names.count == 0)
		names = (struct text_list){ .items = &program, .count = 1 };
	if (record->signature && known_or(record->signature_version, 1) < SIGNATURE_VERSION)
		text_replace(&record->previous_signature, record->signature);
	uint64_t signal_number = known_or(record->signal, 0);
	free(TAKE(record->signature, signature_make(signal_number, names.items, names.count)));
	record->signature_version = SIGNATURE_VERSION;
}

void answer_take(struct record *record, const struct tracing *tracing, const struct settings *settings,
                 uint64_t system_call)
{
	take_caught_signal(record, tracing);
	take_cause(record, tracing, system_call);
	take_signature(record, tracing);
	free(TAKE(record->trace, tracing_format(tracing, record)));
	free(TAKE(record->location, location_find(tracing)));
	if (settings->last_output_bytes > 0)
		text_replace(&record->message, tracing->message);
}

void answer_move(struct record *to, struct record *from)
{
	SWAP(to->binaries, from->binaries);
	to->binaries_by_path = from->binaries_by_path;
	SWAP(to->pod, from->pod);
	SWAP(to->last_output, from->last_output);

	to->original_signal = from->original_signal;
	to->fault_address = from->fault_address;
	SWAP(to->sender, from->sender);
	SWAP(to->cause, from->cause);
	SWAP(to->message, from->message);
	SWAP(to->location, from->location);
	SWAP(to->trace, from->trace);

	SWAP(to->frames, from->frames);
	SWAP(to->signature, from->signature);
	SWAP(to->previous_signature, from->previous_signature);
	to->signature_version = from->signature_version;
	SWAP(to->build_id, from->build_id);
	SWAP(to->package, from->package);
	SWAP(to->version, from->version);
}
