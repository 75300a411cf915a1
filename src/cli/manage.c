/* The verbs that change the store: rm, pin, unpin, prune, mark and retrace. */
#include "answer/bug_memory.h"
#include "answer/trace.h"
#include "base/log.h"
#include "cli/await.h"
#include "cli/select.h"
#include "crash/rules.h"
#include "store/retention/orphans.h"
#include "store/retention/prune.h"

static int remove_one(const struct command *command, const char *selector)
{
	/* A damaged record can be removed by its exact ID, though it cannot be selected. */
	AUTO_RECORD struct record *record = NULL;
	const char *id = selector;
	if (command->store.crashes_fd < 0 ||
	    record_load(&command->store, selector, RECORD_BRIEF, &record) != -EBADMSG) {
		if (!record)
			record = crash_select(command, selector);
		if (!record)
			return EXIT_FAILURE;
		id = record->id;
		if (!filters_hold(command, record))
			return fail(EXIT_FAILURE, "%s is not among those that the filters select", id);
		if (record->pinned)
			return fail(EXIT_FAILURE, "%s is pinned; unpin it first", id);
	}

	if (command->values[OPTION_DRY_RUN]) {
		printf("Would remove %s\n", id);
		return 0;
	}
	int r = crash_remove(&command->store, id);
	if (r == -EBUSY)
		return fail(EXIT_FAILURE, "%s cannot be removed: it is being captured", id);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be removed: %s", id, strerror(-r));
	printf("Removed %s\n", id);
	return 0;
}

static int remove_filtered(const struct command *command)
{
	AUTO(crashes_free) struct crashes crashes = { 0 };
	int status = crashes_find(&crashes, command, NULL, NULL);
	if (status == 0 && crashes.count == 0)
		return fail(EXIT_FAILURE, "no crash matches; see corecatch list");

	/* One that was evicted meanwhile must not be taken for the start of another's ID. */
	FOREACH_N(found, crashes.items, crashes.count)
		if (crash_file_exists(&command->store, found->id, FILE_RECORD))
			status |= remove_one(command, found->id);
	return status;
}

int verb_rm(struct command *command)
{
	int status = 0;
	if (command->operand_count == 0)
		status = remove_filtered(command);
	FOREACH_N(operand, command->operands, command->operand_count)
		status |= remove_one(command, *operand);
	if (command->store.crashes_fd >= 0 && !command->values[OPTION_DRY_RUN])
		orphans_remove_from_binaries(&command->store);
	return status;
}

static int set_pin(const struct command *command, const char *id, bool pinned)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, &command->store, id);
	if (r >= 0) {
		edit.record->pinned = pinned;
		r = edit_save(&edit);
	}
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be changed: %s", id, strerror(-r));
	printf("%s %s\n", pinned ? "Pinned" : "Unpinned", id);
	return 0;
}

/* In a crash loop the newest crash has only its stacks. The evidence is then an earlier core of its bug. */
static int pin_one(const struct command *command, const char *selector, bool pinned)
{
	AUTO_RECORD struct record *record = crash_select(command, selector);
	if (record && await_capture(command, &record) < 0)
		return fail(EXIT_FAILURE, "%s cannot be read", record->id);
	if (!record || set_pin(command, record->id, pinned) != 0)
		return EXIT_FAILURE;

	if (!crash_core(record))
		complete_answer(command, record);
	AUTO_FREE char *id = crash_find_core_of_bug(command, record);
	if (!id || (!pinned && streq(selector, record->id)))
		return 0;
	return set_pin(command, id, pinned);
}

static int pin_all(const struct command *command, bool pinned)
{
	if (command->operand_count == 0)
		return pin_one(command, NULL, pinned);

	int status = 0;
	FOREACH_N(operand, command->operands, command->operand_count)
		status |= pin_one(command, *operand, pinned);
	return status;
}

int verb_pin(struct command *command)
{
	return pin_all(command, true);
}

int verb_unpin(struct command *command)
{
	return pin_all(command, false);
}

static void print_eviction(const char *action, const struct eviction *eviction)
{
	AUTO_FREE char *text = eviction_describe(eviction);
	printf("%s %s\n", action, text);
}

static void print_evicting(const struct eviction *eviction)
{
	print_eviction("Evicting", eviction);
}

static void print_would_evict(const struct eviction *eviction)
{
	print_eviction("Would evict", eviction);
}

int verb_prune(struct command *command)
{
	struct pruning pruning = { .report = print_evicting };
	if (command->values[OPTION_DRY_RUN])
		pruning = (struct pruning){ .report = print_would_evict, .is_dry_run = true };

	int r = 0;
	if (command->store.crashes_fd >= 0 && !pruning.is_dry_run)
		bugs_adopt(&command->store);
	if (command->store.crashes_fd >= 0)
		r = prune_store(&command->store, &command->config, pruning);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s could not be pruned in full: %s", command->store.path, strerror(-r));

	if (pruning.is_dry_run && r == 0)
		log_line(LOG_INFO, "Nothing would be evicted.");
	return 0;
}

/* corecatch mark: sets the state of a bug. */

/* Fewer digits could be meant as a name, or as a PID. */
#define MIN_SIGNATURE_LENGTH 6

static bool may_be_signature(const char *text)
{
	size_t length = strlen(text);
	if (strspn(text, "0123456789") == length)
		return length > MAX_PID_DIGITS;
	return length >= MIN_SIGNATURE_LENGTH && strspn(text, HEX_DIGITS) == length;
}

static int mark(const struct command *command, const char *signature, const struct record *record)
{
	const char *state = command->operands[1], *note = NULL;
	if (command->operand_count > 2)
		note = command->operands[2];
	int r = bug_mark(&command->store, signature, record, state, note);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s/" BUGS_FOLDER " cannot be changed: %s", command->store.path,
		            strerror(-r));

	AUTO_FREE char *name = text_printable(signature);
	if (record && !record->signature)
		text_set(&name, "the %s that are like %s",
		         record->kind == KIND_OOM ? "OOM kills" : "crashes without a signature", record->id);
	printf("Marked %s as %s\n", name, state);
	return 0;
}

static int mark_by_crash(const struct command *command)
{
	AUTO_RECORD struct record *record = crash_select(command, command->operands[0]);
	if (!record)
		return EXIT_FAILURE;
	if (await_capture(command, &record) < 0)
		return fail(EXIT_FAILURE, "%s cannot be read", record->id);
	if (record->kind == KIND_SNAPSHOT)
		return fail(EXIT_FAILURE, "%s is a snapshot, and so has no bug", record->id);

	complete_answer(command, record);
	AUTO_FREE char *key = bug_key_of(record), *signature = bug_signature_in(key);
	return mark(command, signature, record);
}

int verb_mark(struct command *command)
{
	if (command->operand_count < 2)
		return fail(EXIT_USAGE, "mark needs a crash or a signature, and a state; see corecatch mark --help");
	const char *selector = command->operands[0], *state = command->operands[1];
	if (!streq(state, "known") && !streq(state, "fixed") && !streq(state, "open"))
		return fail(EXIT_USAGE, "the state is known, fixed or open, and not \"%s\"", state);
	if (command->operand_count > 2 && strlen(command->operands[2]) > NOTE_MAX_BYTES)
		return fail(EXIT_USAGE, "the note is longer than %d bytes", NOTE_MAX_BYTES);

	/* A bug may have no crash left in the store. */
	AUTO(text_list_free) struct text_list signatures = { 0 };
	if (command->store.crashes_fd >= 0 && may_be_signature(selector))
		bugs_find(&command->store, selector, &signatures);
	if (signatures.count > 1)
		return fail(EXIT_FAILURE, "\"%s\" is ambiguous; it is the start of %zu signatures", selector,
		            signatures.count);
	if (signatures.count == 1)
		return mark(command, signatures.items[0], NULL);
	return mark_by_crash(command);
}

/* corecatch retrace: traces crashes again, with the symbols that are there now. */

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
