/* Finds the crashes that a command line means. */
#include "cli/select.h"

#include "base/child.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_CANDIDATES_SHOWN 20

struct gathering {
	const struct command *command;
	struct crashes *crashes;
};

static void add_selector(struct matches *matches, const char *selector)
{
	matches_add(matches, text_to_number(selector, &(uint64_t){ 0 }) ? MATCH_PID : MATCH_PROGRAM, selector);
}

void filters_add_operands(struct command *command)
{
	FOREACH_N(operand, command->operands, command->operand_count)
		add_selector(&command->filters, *operand);
}

bool filters_hold(const struct command *command, const json_t *record)
{
	bool by_time = command->values[OPTION_SINCE] || command->values[OPTION_UNTIL];
	return (!by_time ||
	        (record_time(record) >= command->since_usec && record_time(record) <= command->until_usec)) &&
	       matches_hold(&command->filters, record);
}

static void gather(json_t *record, void *context)
{
	const struct gathering *gathering = context;
	record_drop_missing(&gathering->command->store, record);
	if (filters_hold(gathering->command, record))
		*APPEND(gathering->crashes->items, gathering->crashes->count) = json_incref(record);
}

static int compare(const void *a, const void *b)
{
	return catalog_compare(*(json_t *const *)a, *(json_t *const *)b);
}

int crashes_load(struct crashes *crashes, const struct command *command, enum record_part part)
{
	struct catalog_visit visit = { part, .threads = threads_available(4), .callback = gather,
		                       .context = &(struct gathering){ command, crashes } };
	int r = command->store.crashes_fd < 0 ? 0 : catalog_each(&command->store, &visit);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s/crashes cannot be listed: %s", command->store.path, strerror(-r));

	crashes->misses = visit.misses;
	if (crashes->count > 0)
		qsort(crashes->items, crashes->count, sizeof(json_t *), compare);
	return 0;
}

void crashes_mention_hidden(const struct crashes *crashes)
{
	size_t count = crashes->misses.hidden;
	if (count > 0)
		log_line(LOG_INFO, "%zu %s of other users or of set-id programs %s hidden; root sees all.", count,
		         count == 1 ? "crash" : "crashes", count == 1 ? "is" : "are");
}

void crashes_free(struct crashes *crashes)
{
	for (size_t i = 0; i < crashes->count; i++)
		json_decref(crashes->items[i]);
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
			return record_id(crashes->items[i]);
	return NULL;
}

/* Gives NULL after a message, unless exactly one ID starts so. */
static const char *find_by_start(const struct crashes *crashes, const char *selector)
{
	AUTO_FREE const char **ids = NULL;
	size_t count = 0;
	for (size_t i = 0; selector && *selector && i < crashes->count; i++)
		if (text_after(record_id(crashes->items[i]), selector))
			*APPEND(ids, count) = record_id(crashes->items[i]);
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

json_t *crash_select(const struct command *command, const char *selector)
{
	const struct store *store = &command->store;
	json_t *record = NULL;
	AUTO(crashes_free) struct crashes crashes = { 0 };

	const char *id = selector;
	int r = selector && store->crashes_fd >= 0 ? record_load(store, id, RECORD_WHOLE, &record) : -ENOENT;
	if (r == -ENOENT || r == -ENAMETOOLONG) {
		if (crashes_load(&crashes, command, RECORD_BRIEF) ||
		    !(id = find_newest(&crashes, selector) ?: find_by_start(&crashes, selector)))
			return NULL;
		r = record_load(store, id, RECORD_WHOLE, &record);
	}
	if (r < 0)
		record_log_failure(store, id, r);
	else
		record_drop_missing(store, record);
	return record;
}

const char *crash_selector(const struct command *command)
{
	return command->operand_count > 0 ? command->operands[0] : NULL;
}

int crash_fail(const struct command *command, const json_t *record, const char *key, int error)
{
	return fail(EXIT_FAILURE, "%s/crashes/%s: %s", command->store.path, object_text(record, key),
	            corefile_strerror(error));
}

int crash_open(const struct command *command, const json_t *record, bool stacks_will_do, struct corefile *ret,
               const char **ret_key)
{
	bool asked = command->values[OPTION_STACKS], has_stacks = record_file(record, "stacks");
	const char *key = asked || (stacks_will_do && has_stacks && !record_file(record, "core")) ? "stacks" : "core";
	const char *id = record_id(record), *reason = object_text(record, "reason");

	if (!record_file(record, key) && asked && record_has_data(record))
		return fail(EXIT_FAILURE, "%s has no stacks core yet; corecatchd makes it", id);
	if (!record_file(record, key))
		return fail(EXIT_FAILURE, "%s has no core%s. %s", id,
		            has_stacks ? ", but --stacks gives its stacks" : "", reason);

	int r = corefile_open_stored(ret, &command->store, record, key);
	if (r < 0)
		return crash_fail(command, record, key, r);
	if (!asked && record_outcome(record) != OUTCOME_COMPLETE)
		log_line(LOG_WARNING, "corecatch: %s. %s",
		         streq(key, "stacks") ? "only the stacks were kept" : "this is no whole core", reason);
	*ret_key = key;
	return 0;
}
