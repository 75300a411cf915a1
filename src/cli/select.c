/* Finds the crashes that a command line means. */
#include "cli/select.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "cli/await.h"
#include "cli/cache.h"
#include "cli/elsewhere.h"
#include "crash/rules.h"
#include "store/bug_files.h"
#include "store/corefile/view.h"

#define MAX_CANDIDATES_SHOWN 20

struct arrival crash_arrival(const struct record *record)
{
	return (struct arrival){ .usec = record_arrival(record, clock_realtime()), .time_usec = record_time(record) };
}

int arrival_compare(struct arrival a, struct arrival b)
{
	return compare_u64(a.usec, b.usec) ?: compare_u64(a.time_usec, b.time_usec);
}

static bool is_pid(const char *selector)
{
	return strlen(selector) <= MAX_PID_DIGITS && text_to_number(selector, &(uint64_t){ 0 });
}

void filters_add_operands(struct command *command)
{
	FOREACH_N(operand, command->operands, command->operand_count) {
		if (is_pid(*operand))
			matches_add(&command->filters, MATCH_PID, *operand);
		else
			matches_add(&command->filters, MATCH_ANY_NAME, *operand);
	}
}

bool filters_hold(const struct command *command, const struct record *record)
{
	if (record_time(record) < command->since_usec || record_time(record) > command->until_usec)
		return false;
	return matches_hold(&command->filters, record);
}

bool filters_are_given(const struct command *command)
{
	return command->filters.count > 0 || command->values[OPTION_SINCE] || command->values[OPTION_UNTIL];
}

struct filtering {
	const struct command *command;
	void (*visit)(struct record *record, void *context);
	void *context;
};

static void visit_if_wanted(struct record *record, void *context)
{
	const struct filtering *filtering = context;
	/* A file that was deleted by hand changes the outcome. */
	if (filtering->command->values[OPTION_OUTCOME])
		crash_refresh(&filtering->command->store, record);
	if (filters_hold(filtering->command, record))
		filtering->visit(record, filtering->context);
}

/* The daemon does this too, but there may be none. */
static void renew_index(const struct command *command)
{
	AUTO(store_close) struct store store = STORE_NONE;
	if (geteuid() != 0)
		own_index_renew(&command->store);
	else if (store_open(&store, &command->config.settings, STORE_WRITE) >= 0)
		catalog_write_index(&store);
}

int crashes_visit(const struct command *command, void (*visit)(struct record *record, void *context), void *context,
                  struct catalog_misses *ret_misses)
{
	if (command->store.crashes_fd < 0)
		return 0;

	struct filtering filtering = { .command = command, .visit = visit, .context = context };
	struct catalog_visit all = { .part = RECORD_BRIEF,
		                     .threads = threads_available(4),
		                     .callback = visit_if_wanted,
		                     .context = &filtering };
	AUTO_CLOSE int own_index_fd = -1;
	if (geteuid() != 0) {
		own_index_fd = own_index_open(&command->store);
		all.index_fd = &own_index_fd;
	}
	int r = catalog_each(&command->store, &all);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s/" CRASHES_FOLDER " cannot be listed: %s", command->store.path,
		            strerror(-r));

	*ret_misses = all.misses;
	if (catalog_index_is_old(all.unindexed, all.indexed + all.unindexed))
		renew_index(command);
	return 0;
}

struct finding_all {
	struct crashes *crashes;
	char *(*make_note)(struct record *record, void *context);
	void *context;
};

static void add_found(struct record *record, void *context)
{
	const struct finding_all *finding = context;
	struct found_crash *found = APPEND(finding->crashes->items, finding->crashes->count);
	found->id = text_copy(record->id);
	found->arrival = crash_arrival(record);
	found->is_capturing = record->outcome == OUTCOME_CAPTURING;
	if (finding->make_note)
		found->note = finding->make_note(record, finding->context);
}

static int by_arrival(const void *left, const void *right)
{
	const struct found_crash *a = left, *b = right;
	return arrival_compare(a->arrival, b->arrival) ?: strcmp(a->id, b->id);
}

int crashes_find(struct crashes *crashes, const struct command *command,
                 char *(*make_note)(struct record *record, void *context), void *context)
{
	struct finding_all finding = { .crashes = crashes, .make_note = make_note, .context = context };
	int status = crashes_visit(command, add_found, &finding, &crashes->misses);
	if (crashes->count > 0)
		qsort(crashes->items, crashes->count, sizeof(*crashes->items), by_arrival);
	return status;
}

struct record *crash_load(const struct command *command, const char *id, enum record_part part)
{
	struct record *record = NULL;
	int r = record_load(&command->store, id, part, &record);
	if (r >= 0)
		crash_refresh(&command->store, record);
	else if (r != -ENOENT)
		record_log_failure(&command->store, id, r);
	return record;
}

void mention_hidden(struct catalog_misses misses)
{
	size_t count = misses.hidden;
	if (count == 1)
		log_line(LOG_INFO, "1 crash of other users or of set-id programs is hidden; root sees all.");
	else if (count > 1)
		log_line(LOG_INFO, "%zu crashes of other users or of set-id programs are hidden; root sees all.",
		         count);
}

void crashes_free(struct crashes *crashes)
{
	FOREACH_N(found, crashes->items, crashes->count) {
		free(found->id);
		free(found->note);
	}
	free(crashes->items);
	*crashes = (struct crashes){ 0 };
}

/* A selector means a PID or a program; failing that the start of an ID; failing that any other name. */
struct selection {
	const char *selector;
	bool prefers_pinned;
	struct found_crash by_program, by_other_name;
	struct crashes by_start;
};

static void selection_free(struct selection *selection)
{
	free(selection->by_program.id);
	free(selection->by_other_name.id);
	crashes_free(&selection->by_start);
}

static void keep_better(struct found_crash *best, const struct record *record, bool is_preferred)
{
	struct found_crash found = { .id = record->id, .arrival = crash_arrival(record) };
	if (best->id && (is_preferred - best->is_preferred ?: by_arrival(&found, best)) < 0)
		return;
	text_replace(&best->id, found.id);
	best->arrival = found.arrival;
	best->is_preferred = is_preferred;
}

static void try_selector(struct record *record, void *context)
{
	struct selection *selection = context;
	const char *selector = selection->selector;
	struct match match = { .kind = MATCH_PROGRAM_OR_EXE, .pattern = selector };
	if (selector && is_pid(selector))
		match.kind = MATCH_PID;

	/* A name stands for a snapshot only if it has no crash. */
	bool is_preferred = !selector || record->kind != KIND_SNAPSHOT;
	if (selection->prefers_pinned)
		is_preferred = record->pinned;

	if (!selector || match_fits(&match, record))
		keep_better(&selection->by_program, record, is_preferred);
	else if (*selector && text_after(record->id, selector))
		add_found(record, &(struct finding_all){ .crashes = &selection->by_start });
	else if (!is_pid(selector) &&
	         match_fits(&(struct match){ .kind = MATCH_ANY_NAME, .pattern = selector }, record))
		keep_better(&selection->by_other_name, record, is_preferred);
}

/* Gives the ID, or NULL after a message. */
static const char *choose(struct selection *selection)
{
	struct crashes *started = &selection->by_start;
	if (selection->by_program.id && (selection->by_program.is_preferred || !selection->by_other_name.is_preferred))
		return selection->by_program.id;
	if (started->count == 1)
		return started->items[0].id;
	if (started->count == 0 && selection->by_other_name.id)
		return selection->by_other_name.id;

	if (started->count > 1) {
		fail(EXIT_FAILURE, "\"%s\" is ambiguous; it is the start of %zu IDs:", selection->selector,
		     started->count);
		qsort(started->items, started->count, sizeof(*started->items), by_arrival);
	} else if (selection->selector) {
		fail(EXIT_FAILURE, "no crash matches \"%s\"; see corecatch list", selection->selector);
	} else {
		fail(EXIT_FAILURE, "there are no crashes");
	}
	for (size_t i = sub_or_zero(started->count, MAX_CANDIDATES_SHOWN); i < started->count; i++)
		log_line(LOG_INFO, "  %s", started->items[i].id);
	mention_hidden(started->misses);
	return NULL;
}

static struct record *select_record(const struct command *command, struct selection *selection)
{
	const struct store *store = &command->store;
	AUTO_RECORD struct record *record = NULL;
	const char *selector = selection->selector, *id = selector;
	int r = -ENOENT;
	if (selector && store->crashes_fd >= 0)
		r = record_load(store, id, RECORD_WHOLE, &record);
	if (r == -ENOENT || r == -ENAMETOOLONG) {
		if (crashes_visit(command, try_selector, selection, &selection->by_start.misses) != 0)
			return NULL;
		id = choose(selection);
		if (!id)
			return NULL;
		r = record_load(store, id, RECORD_WHOLE, &record);
	}
	if (r >= 0 && command->verb->store_use == READS_STORE)
		r = await_capture(command, &record);
	if (r < 0) {
		record_log_failure(store, id, r);
		return NULL;
	}
	crash_refresh(store, record);
	return TAKE(record, NULL);
}

struct record *crash_select(const struct command *command, const char *selector)
{
	AUTO(selection_free)
	struct selection selection = { .selector = selector, .prefers_pinned = command->verb->run == verb_unpin };
	return select_record(command, &selection);
}

struct core_search {
	const struct store *store;
	uint64_t bug;
	struct found_crash best;
};

static void try_for_core(struct record *record, void *context)
{
	struct core_search *search = context;
	if (record->core && record->kind == KIND_CRASH && bug_hash_of(record) == search->bug) {
		crash_refresh(search->store, record);
		if (record->outcome == OUTCOME_COMPLETE)
			keep_better(&search->best, record, record->pinned);
	}
}

char *crash_find_core_of_bug(const struct command *command, const struct record *record)
{
	struct core_search search = { .store = &command->store, .bug = bug_hash_of(record) };
	if (record->signature && !crash_core(record) && !is_elsewhere(crash_selector(command)))
		crashes_visit(command, try_for_core, &search, &(struct catalog_misses){ 0 });
	return search.best.id;
}

struct record *crash_select_for_core(const struct command *command)
{
	const char *selector = crash_selector(command);
	struct record *record = crash_select(command, selector);
	if (!record || crash_core(record) || command->values[OPTION_STACKS] || command->values[OPTION_REDACT])
		return record;
	complete_answer(command, record);
	AUTO_FREE char *id = crash_find_core_of_bug(command, record);
	if (!id)
		return record;

	if (selector && (is_pid(selector) || text_after(record->id, selector))) {
		log_line(LOG_NOTICE, "corecatch: %s is a crash of the same bug, and has a whole core.", id);
		return record;
	}
	log_line(LOG_NOTICE, "corecatch: the newest crash has no core, so this is %s, of the same bug.", id);
	record_free(&record);
	return crash_select(command, id);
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

static int fail_for_no_file(const struct record *record)
{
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
	if (asked_for_stacks && !crash_stacks(record) && crash_core(record)) {
		/* The daemon has yet to make them. */
		AUTO(corefile_close) struct corefile core = COREFILE_NONE;
		name = crash_core(record);
		r = corefile_open_core(&core, &command->store, record);
		if (r >= 0)
			r = stacks_of_file(&core, STACKS_OF_CORE, ret);
	} else if (asked_for_stacks || (stacks_will_do && !crash_core(record))) {
		name = crash_stacks(record);
		warning = "only the stacks were kept";
		r = corefile_open_stacks(ret, &command->store, record);
	} else {
		name = crash_core(record);
		r = corefile_open_core(ret, &command->store, record);
	}

	if (!name)
		return fail_for_no_file(record);
	if (r < 0)
		return crash_fail(command, name, r);
	if (!asked_for_stacks && record->outcome != OUTCOME_COMPLETE)
		log_line(LOG_WARNING, "corecatch: %s. %s", warning, record->reason ?: "");
	*ret_name = name;
	return 0;
}
