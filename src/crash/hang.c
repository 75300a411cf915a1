/* A thread waits for at most one other, so each way through the graph ends in a cycle or at a root. */
#include "crash/hang.h"

#include "base/map.h"
#include "base/units.h"
#include "process/interpreters.h"

#define MAX_NAMED_KINDS 4
/* More threads than this that run are at work, and no sign of a hang. */
#define MAX_BUSY_THREADS 2

struct node {
	const struct record *record;
	const struct activity *activity;
	struct node *awaited;               /* or NULL */
	size_t search;                      /* that has come by it first, counted from 1 */
	struct node *first_waiter;          /* for a root: one that waits for it directly */
	struct node *lock_waiter;           /* for a root: the nearest to it of those that wait for a lock */
	size_t lock_waiters, other_waiters; /* for a root: all that wait for it, through any others */
};

struct graph {
	struct node *nodes;
	size_t count;
	bool has_several_processes;
	struct hang hang;
};

/* Any thread of a process may let go of what that holds. So it counts as waiting only if all of them are. */
static struct node *find_in_process(const struct graph *graph, uint64_t pid)
{
	struct node *found = NULL, *free_thread = NULL;
	size_t free_count = 0;
	FOREACH_N(node, graph->nodes, graph->count) {
		const struct activity *activity = node->activity;
		if (node->record->pid != pid)
			continue;
		if (activity->is_timed || (activity->holder_pid == UNKNOWN && activity->holder_tid == UNKNOWN)) {
			free_thread = node;
			free_count++;
		} else if (!found || activity->holder_pid != UNKNOWN) {
			found = node;
		}
	}
	if (free_count > 1)
		return NULL;
	return free_thread ?: found;
}

static char *key_of(const struct record *record, uint64_t tid)
{
	return text_format("%" PRIu64 " %" PRIu64, record->pid, tid);
}

static void link_nodes(struct graph *graph)
{
	AUTO(map_free) struct map threads = { 0 };
	FOREACH_N(node, graph->nodes, graph->count) {
		AUTO_FREE char *key = key_of(node->record, node->activity->tid);
		map_add(&threads, key)->number = node - graph->nodes;
	}
	FOREACH_N(node, graph->nodes, graph->count) {
		AUTO_FREE char *key = key_of(node->record, node->activity->holder_tid);
		if (node->activity->holder_pid != UNKNOWN)
			node->awaited = find_in_process(graph, node->activity->holder_pid);
		else if (node->activity->holder_tid != UNKNOWN && map_find(&threads, key))
			node->awaited = &graph->nodes[map_find(&threads, key)->number];
	}
}

/* A wait with a time limit ends by itself, and so is no part of a deadlock. NULL if there is none. */
static struct node *find_cycle(struct graph *graph)
{
	for (size_t search = 1; search <= graph->count; search++) {
		struct node *node = &graph->nodes[search - 1];
		for (; node && node->search == 0 && !node->activity->is_timed; node = node->awaited)
			node->search = search;
		if (node && node->search == search)
			return node;
	}
	return NULL;
}

/* A thread that only joins another says nothing of why that one goes on. */
static void count_waiters(struct graph *graph)
{
	FOREACH_N(node, graph->nodes, graph->count) {
		const struct activity *activity = node->activity;
		if (!activity->awaited || (!activity->is_for_lock && activity->holder_tid != UNKNOWN))
			continue;
		struct node *last = node, *last_at_lock = node;
		for (size_t steps = 0; last->awaited && last->awaited->awaited && steps < HANG_MAX_NAMED; steps++) {
			last = last->awaited;
			if (last->activity->is_for_lock)
				last_at_lock = last;
		}
		struct node *root = last->awaited ?: last;
		if (activity->is_for_lock) {
			root->lock_waiter = root->lock_waiter ?: last_at_lock;
			root->lock_waiters += known_or(activity->goroutine_count, 1);
		} else {
			root->first_waiter = root->first_waiter ?: last;
			root->other_waiters++;
		}
	}
}

static void name_node(struct graph *graph, const struct node *node)
{
	struct hang *hang = &graph->hang;
	hang->record = hang->record ?: node->record;
	if (hang->named_count < HANG_MAX_NAMED)
		hang->named[hang->named_count++] = node->activity;
}

static void append_process(char **text, const struct record *record)
{
	text_append(text, "%s (PID %" PRIu64 ")", program_name(record_program(record)), record->pid);
}

/* "thread 7 in pay waits for ledger_lock, which thread 8 holds" */
static void append_thread(struct graph *graph, const struct node *node)
{
	const struct activity *activity = node->activity;
	char **text = &graph->hang.cause;
	uint64_t count = known_or(activity->goroutine_count, 1);
	bool is_whole_process = graph->has_several_processes && node->record->activities.count == 1;
	if (activity->goroutine_count != UNKNOWN)
		text_append(text, "%" PRIu64 " %s", count, count == 1 ? "goroutine" : "goroutines");
	else if (!is_whole_process)
		text_append(text, "thread %" PRIu64, activity->tid);
	if (graph->has_several_processes && !is_whole_process)
		text_append(text, " of ");
	if (graph->has_several_processes)
		append_process(text, node->record);

	if (activity->function)
		text_append(text, " in %.60s", activity->function);
	if (activity->awaited)
		text_append(text, " %s for %.300s", count == 1 ? "waits" : "wait", activity->awaited);
	else
		text_append(text, " is %.300s", activity->doing ?: "waiting");
	name_node(graph, node);
}

/* The first few for which this holds. Gives the number of all. */
static size_t append_those(struct graph *graph, bool (*holds)(const struct node *node))
{
	size_t count = 0;
	FOREACH_N(node, graph->nodes, graph->count) {
		if (!holds(node) || ++count > HANG_MAX_NAMED)
			continue;
		text_append(&graph->hang.cause, "%s", count > 1 ? "; " : "");
		append_thread(graph, node);
	}
	if (count > HANG_MAX_NAMED)
		text_append(&graph->hang.cause, "; and so do %zu more", count - HANG_MAX_NAMED);
	return count;
}

static bool is_stuck(const struct node *node)
{
	return node->activity->state == THREAD_STUCK;
}

static bool is_running(const struct node *node)
{
	return node->activity->state == THREAD_RUNNING;
}

static bool waits_for_lock_of_nobody(const struct node *node)
{
	return node->activity->is_for_lock && node->activity->holder_tid == UNKNOWN &&
	       node->activity->holder_pid == UNKNOWN;
}

/* Whatever else its threads show, this is why they do not go on. */
static void say_what_is_halted(struct graph *graph)
{
	char **text = &graph->hang.cause;
	FOREACH_N(node, graph->nodes, graph->count) {
		if (node->activity->state < THREAD_STOPPED)
			continue;
		append_process(text, node->record);
		if (node->activity->state == THREAD_FROZEN)
			text_append(text, " is in a frozen cgroup, and goes on only when that is thawed. ");
		else
			text_append(text, " is stopped, as by SIGSTOP, and goes on only after a SIGCONT. ");
		return;
	}
	if (append_those(graph, is_stuck) > 0)
		text_append(text, ". ");
}

static bool say_deadlock(struct graph *graph)
{
	const struct node *first = find_cycle(graph), *node = first;
	if (!first)
		return false;

	/* A join says least, so the sentence does not start with one. */
	for (size_t steps = 0; steps < HANG_MAX_NAMED && !first->activity->is_for_lock; steps++)
		node = first = first->awaited;
	size_t count = 0;
	text_append(&graph->hang.cause, "A deadlock: ");
	for (; count == 0 || node != first; node = node->awaited) {
		if (count > 0 && count < HANG_MAX_NAMED)
			text_append(&graph->hang.cause, "; ");
		if (count++ < HANG_MAX_NAMED)
			append_thread(graph, node);
	}
	if (count > HANG_MAX_NAMED)
		text_append(&graph->hang.cause, "; and so on, through %zu threads", count);
	return true;
}

static bool say_root(struct graph *graph, bool of_locks)
{
	const struct node *root = NULL;
	size_t most = 0;
	FOREACH_N(node, graph->nodes, graph->count) {
		size_t count = of_locks ? node->lock_waiters : node->other_waiters;
		if (count > most && !waits_for_lock_of_nobody(node)) {
			most = count;
			root = node;
		}
	}
	if (!root)
		return false;

	char **text = &graph->hang.cause;
	const struct node *node = of_locks ? root->lock_waiter : root->first_waiter;
	name_node(graph, root);
	if (most > 1 && of_locks)
		text_append(text, "%zu threads wait for %.300s", most, node->activity->awaited);
	else
		append_thread(graph, node);
	while (node != root) {
		node = node->awaited;
		text_append(text, "; ");
		append_thread(graph, node);
	}
	return true;
}

static bool say_busy(struct graph *graph)
{
	size_t count = 0;
	FOREACH_N(node, graph->nodes, graph->count)
		count += is_running(node);
	return (count <= MAX_BUSY_THREADS && append_those(graph, is_running) > 0);
}

static void say_tally(struct graph *graph)
{
	AUTO(map_free) struct map kinds = { 0 };
	FOREACH_N(node, graph->nodes, graph->count)
		if (node->activity->goroutine_count == UNKNOWN)
			map_add(&kinds, node->activity->doing ?: "waiting")->number++;

	char **text = &graph->hang.cause;
	if (is_empty(*text))
		text_append(text, "Nothing stands out: ");
	for (int i = 0; kinds.first && i < MAX_NAMED_KINDS; i++) {
		struct map_entry *most = kinds.first;
		FOREACH_ENTRY(kind, &kinds)
		if (kind->number > most->number)
			most = kind;
		text_append(text, "%s%" PRIu64 " %s %.100s", i > 0 ? "; " : "", most->number,
		            most->number == 1 ? "thread is" : "threads are", most->key);
		map_remove(&kinds, most->key);
	}
	if (kinds.first)
		text_append(text, "; the others are elsewhere");
}

struct hang hang_explain(struct record *const *records, size_t count)
{
	struct graph graph = { .has_several_processes = count > 1, .hang.cause = text_copy("") };
	for (size_t i = 0; i < count; i++)
		FOREACH_N(activity, records[i]->activities.items, records[i]->activities.count)
			*APPEND(graph.nodes, graph.count) = (struct node){ .record = records[i], .activity = activity };
	link_nodes(&graph);
	count_waiters(&graph);

	say_what_is_halted(&graph);
	size_t start = strlen(graph.hang.cause);
	bool is_said = say_deadlock(&graph) || say_root(&graph, true) ||
	               append_those(&graph, waits_for_lock_of_nobody) > 0 || say_busy(&graph) ||
	               say_root(&graph, false);
	if (!is_said && graph.count == 1 && !is_stuck(graph.nodes))
		append_thread(&graph, graph.nodes);
	else if (!is_said && graph.hang.named_count == 0)
		say_tally(&graph);
	if (graph.hang.cause[start])
		text_append(&graph.hang.cause, ".");

	/* A program's name keeps its spelling. */
	const size_t starts[] = { 0, start };
	FOREACH(at, starts)
		if (text_after(graph.hang.cause + *at, "thread "))
			graph.hang.cause[*at] = 'T';
	text_trim(graph.hang.cause);
	free(graph.nodes);
	return graph.hang;
}
