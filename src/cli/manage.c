/* The verbs that change the store: rm, pin, unpin and prune. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/select.h"
#include "retention/sweep.h"
#include "retention/tidy.h"

static int remove_one(const struct command *command, const char *selector)
{
	/* A damaged record can be removed by its exact ID, though it cannot be selected. */
	AUTO_JSON json_t *record = NULL;
	bool is_damaged = command->store.crashes_fd >= 0 &&
	                  record_load(&command->store, selector, RECORD_BRIEF, &record) == -EBADMSG;
	if (!is_damaged && !record && !(record = crash_select(command, selector)))
		return EXIT_FAILURE;

	const char *id = record ? record_id(record) : selector;
	if (object_flag(record, "pinned"))
		return fail(EXIT_FAILURE, "%s is pinned; unpin it first", id);
	int r = retention_remove(&command->store, id);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be removed: %s", id,
		            r == -EBUSY ? "it is being captured" : strerror(-r));
	printf("Removed %s\n", id);
	return 0;
}

int verb_rm(struct command *command)
{
	int status = 0;
	FOREACH_N(operand, command->operands, command->operand_count)
		status |= remove_one(command, *operand);
	if (command->store.crashes_fd >= 0)
		sweep_binaries(&command->store);
	return status;
}

static int pin_one(const struct command *command, const char *selector, bool pinned)
{
	AUTO_JSON json_t *record = crash_select(command, selector), *patch = json_pack("{s:b}", "pinned", pinned);
	if (!record)
		return EXIT_FAILURE;
	if (record_outcome(record) == OUTCOME_CAPTURING)
		return fail(EXIT_FAILURE, "%s is still being captured; try again when it is done", record_id(record));

	int r = record_patch(&command->store, record_id(record), patch);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be changed: %s", record_id(record), strerror(-r));
	printf("%s %s\n", pinned ? "Pinned" : "Unpinned", record_id(record));
	return 0;
}

static int pin_all(const struct command *command, bool pinned)
{
	int status = command->operand_count == 0 ? pin_one(command, NULL, pinned) : 0;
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

int verb_prune(struct command *command)
{
	AUTO(plan_free) struct plan plan = { 0 };
	int r = 0;
	if (command->store.crashes_fd >= 0)
		r = command->values[OPTION_DRY_RUN]
		            ? retention_plan(&plan, &command->store, &command->config, clock_realtime())
		            : tidy_store(&command->store, &command->config, print_evicting);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s could not be pruned in full: %s", command->store.path, strerror(-r));

	FOREACH_N(eviction, plan.evictions, plan.eviction_count)
		print_eviction("Would evict", eviction);
	if (command->values[OPTION_DRY_RUN] && plan.eviction_count == 0)
		log_line(LOG_INFO, "Nothing would be evicted.");
	return 0;
}
