/* The verbs that change the store: rm, pin, unpin and prune. */
#include "answer/bug_memory.h"
#include "base/log.h"
#include "cli/await.h"
#include "cli/select.h"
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
