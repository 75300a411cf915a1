/* corecatch retrace: traces crashes again, with the symbols that are there now. */
#include "answer/trace.h"
#include "base/log.h"
#include "cli/select.h"
#include "crash/rules.h"

/* The daemon may be compressing the core. */
#define BUSY_TIMEOUT_USEC (10 * MINUTE)

static void print_change(const struct record *record, const char *old_signature)
{
	AUTO_FREE char *line = text_format("%s: %s", record->id, record->signature ?: "no signature");
	if (old_signature && !streq(old_signature, record->signature))
		text_append(&line, ", and no longer %s", old_signature);
	if (record->location)
		text_append(&line, ", in %s", record->location);
	FOREACH_N(id, record->missing_symbols.items, record->missing_symbols.count)
		text_append(&line, "; no symbols for build ID %s", *id);
	if (record->symbols_error)
		text_append(&line, ". %s", record->symbols_error);
	AUTO_FREE char *printable = text_printable(line);
	puts(printable);
}

/* A crash that was not named is passed over if nothing of it is left to trace. */
static int retrace_one(struct command *command, const char *id, bool is_named)
{
	struct store *store = &command->store;
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO_RECORD struct record *record = NULL;
	int r = lock_take(&busy, store, LOCK_BUSY, id, BUSY_TIMEOUT_USEC);
	if (r >= 0)
		r = record_load(store, id, RECORD_WHOLE, &record);
	if (r >= 0)
		crash_refresh(store, record);
	if (!is_named && (r == -ENOENT || (r >= 0 && !crash_can_be_traced(record))))
		return 0;
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be traced: %s", id, strerror(-r));
	if (!crash_can_be_traced(record))
		return fail(EXIT_FAILURE, "%s cannot be traced: it has neither a core nor stacks", id);

	struct settings settings = rule_settings(&command->config, record);
	AUTO_FREE char *old_signature = text_copy_or_null(record->signature);
	AUTO_FREE char *failure = trace_stored_crash(store, record, &settings, &(bool){ false });
	if (!failure)
		print_change(record, old_signature);
	r = trace_save(store, record);
	if (failure || r < 0)
		return fail(EXIT_FAILURE, "%s cannot be traced: %s", id, failure ?: strerror(-r));
	return 0;
}

int verb_retrace(struct command *command)
{
	int status = 0;
	FOREACH_N(operand, command->operands, command->operand_count) {
		AUTO_RECORD struct record *record = crash_select(command, *operand);
		status |= record ? retrace_one(command, record->id, true) : EXIT_FAILURE;
	}
	if (command->operand_count > 0)
		return status;

	AUTO(crashes_free) struct crashes crashes = { 0 };
	status = crashes_find(&crashes, command, NULL, NULL);
	if (status == 0 && crashes.count == 0)
		log_line(LOG_INFO, "No crashes.");
	FOREACH_N(found, crashes.items, crashes.count)
		status |= retrace_one(command, found->id, false);
	return status;
}
