/* Finds the crashes that a command line means. */
#include "cli/select.h"

#include "base/log.h"
#include "base/thread.h"
#include "policy/rules.h"

#define MAX_CANDIDATES_SHOWN 20

struct gathering {
	const struct command *command;
	struct crashes *crashes;
};

static void add_selector(struct matches *matches, const char *selector)
{
	if (text_to_number(selector, &(uint64_t){ 0 }))
		matches_add(matches, MATCH_PID, selector);
	else
		matches_add(matches, MATCH_PROGRAM, selector);
}

void filters_add_operands(struct command *command)
{
	FOREACH_N(operand, command->operands, command->operand_count)
		add_selector(&command->filters, *operand);
}

bool filters_hold(const struct command *command, const struct record *record)
{
	if (record_time(record) < command->since_usec || record_time(record) > command->until_usec)
		return false;
	return matches_hold(&command->filters, record);
}

static void gather(struct record **record, void *context)
{
	const struct gathering *gathering = context;
	crash_refresh(&gathering->command->store, *record);
	if (filters_hold(gathering->command, *record))
		*APPEND(gathering->crashes->items, gathering->crashes->count) = TAKE(*record, NULL);
}

static int compare(const void *a, const void *b)
{
	return record_compare(*(struct record *const *)a, *(struct record *const *)b);
}

int crashes_load(struct crashes *crashes, const struct command *command, enum record_part part)
{
	if (command->store.crashes_fd < 0)
		return 0;

	struct gathering gathering = { .command = command, .crashes = crashes };
	struct catalog_visit visit = {
		.part = part, .threads = threads_available(4), .callback = gather, .context = &gathering
	};
	int r = catalog_each(&command->store, &visit);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s/" CRASHES_FOLDER " cannot be listed: %s", command->store.path,
		            strerror(-r));

	crashes->misses = visit.misses;
	if (crashes->count > 0)
		qsort(crashes->items, crashes->count, sizeof(struct record *), compare);
	return 0;
}

void crashes_mention_hidden(const struct crashes *crashes)
{
	size_t count = crashes->misses.hidden;
	if (count == 1)
		log_line(LOG_INFO, "1 crash of other users or of set-id programs is hidden; root sees all.");
	else if (count > 1)
		log_line(LOG_INFO, "%zu crashes of other users or of set-id programs are hidden; root sees all.",
		         count);
}

void crashes_free(struct crashes *crashes)
{
	for (size_t i = 0; i < crashes->count; i++)
		record_free(&crashes->items[i]);
	free(crashes->items);
	*crashes = (struct crashes){ 0 };
}

static const char *find_newest(const struct crashes *crashes, const char *selector)
{
	AUTO(matches_free) struct matches matches = { 0 };
	if (selector)
		add_selector(&matches, selector);
	for (size_t i = crashes->count; i-- > 0;)
		if (matches_hold(&matches, crashes->items[i]))
			return crashes->items[i]->id;
	return NULL;
}

/* Gives NULL after a message, unless exactly one ID starts so. */
static const char *find_by_start(const struct crashes *crashes, const char *selector)
{
	AUTO_FREE const char **ids = NULL;
	size_t count = 0;
	for (size_t i = 0; selector && *selector && i < crashes->count; i++)
		if (text_after(crashes->items[i]->id, selector))
			*APPEND(ids, count) = crashes->items[i]->id;
	if (count == 1)
		return ids[0];

	if (count > 1)
		fail(EXIT_FAILURE, "\"%s\" is ambiguous; it is the start of %zu IDs:", selector, count);
	else if (selector)
		fail(EXIT_FAILURE, "no crash matches \"%s\"; see corecatch list", selector);
	else
		fail(EXIT_FAILURE, "there are no crashes");
	for (size_t i = sub_or_zero(count, MAX_CANDIDATES_SHOWN); i < count; i++)
		log_line(LOG_INFO, "  %s", ids[i]);
	crashes_mention_hidden(crashes);
	return NULL;
}

struct record *crash_select(const struct command *command, const char *selector)
{
	const struct store *store = &command->store;
	struct record *record = NULL;
	AUTO(crashes_free) struct crashes crashes = { 0 };

	const char *id = selector;
	int r = -ENOENT;
	if (selector && store->crashes_fd >= 0)
		r = record_load(store, id, RECORD_WHOLE, &record);
	if (r == -ENOENT || r == -ENAMETOOLONG) {
		if (crashes_load(&crashes, command, RECORD_BRIEF) != 0)
			return NULL;
		id = find_newest(&crashes, selector) ?: find_by_start(&crashes, selector);
		if (!id)
			return NULL;
		r = record_load(store, id, RECORD_WHOLE, &record);
	}
	if (r < 0)
		record_log_failure(store, id, r);
	else
		crash_refresh(store, record);
	return record;
}

const char *crash_selector(const struct command *command)
{
	if (command->operand_count == 0)
		return NULL;
	return command->operands[0];
}

int crash_fail(const struct command *command, const char *name, int error)
{
	AUTO_FREE char *path = crash_file_path(&command->store, name);
	return fail(EXIT_FAILURE, "%s: %s", path, corefile_strerror(error));
}

static int fail_for_no_file(const struct record *record, bool wants_stacks)
{
	if (wants_stacks && crash_core(record))
		return fail(EXIT_FAILURE, "%s has no stacks core yet; corecatchd makes it", record->id);
	if (crash_stacks(record))
		return fail(EXIT_FAILURE, "%s has no core, but --stacks gives its stacks. %s", record->id,
		            record->reason ?: "");
	return fail(EXIT_FAILURE, "%s has no core. %s", record->id, record->reason ?: "");
}

int crash_open(const struct command *command, const struct record *record, bool stacks_will_do, struct corefile *ret,
               const char **ret_name)
{
	bool asked_for_stacks = command->values[OPTION_STACKS];
	const char *name, *warning = "this is no whole core";
	int r;
	if (asked_for_stacks || (stacks_will_do && !crash_core(record))) {
		name = crash_stacks(record);
		warning = "only the stacks were kept";
		r = corefile_open_stacks(ret, &command->store, record);
	} else {
		name = crash_core(record);
		r = corefile_open_core(ret, &command->store, record);
	}

	if (!name)
		return fail_for_no_file(record, asked_for_stacks);
	if (r < 0)
		return crash_fail(command, name, r);
	if (!asked_for_stacks && record->outcome != OUTCOME_COMPLETE)
		log_line(LOG_WARNING, "corecatch: %s. %s", warning, record->reason ?: "");
	*ret_name = name;
	return 0;
}
