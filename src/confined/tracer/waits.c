/*
 * A thread that waits for a mutex is in the system call futex, whose first argument is the mutex, and the mutex names
 * the thread that holds it. All threads were stopped at once, so a circle of such waits is a deadlock.
 */
#include "tracer/waits.h"

#include <linux/futex.h>

#include "base/io.h"
#include "explain/names.h"
#include "tracer/symbols.h"

#define NO_THREAD SIZE_MAX
#define MAX_LIBRARY_FRAMES 16U
#define MAX_NAMED_WAITS 5
#define MAX_NAMED_CALLS 6

/* glibc's, on 64-bit machines. */
struct mutex {
	uint32_t lock, count, owner, users;
};

struct waiter {
	const struct core_thread *thread;
	const struct walk *walk;
	bool is_in_call;
	uint64_t mutex, owner_tid; /* 0 unless it waits for one */
	size_t owner;              /* an index, or NO_THREAD */
	size_t search;             /* that has come by it first, counted from 1 */
};

struct waiters {
	struct image *image;
	struct waiter *items;
	size_t count;
};

static uint64_t code_of(const struct raw_frame *frame)
{
	return frame->pc - !frame->is_exact;
}

/* NULL if it has none. */
static const char *name_of(struct image *image, const struct raw_frame *frame)
{
	return symbols_of(image).name_at(image, code_of(frame));
}

static bool is_in_c_library(const struct image *image, const struct raw_frame *frame)
{
	Dwfl_Module *module = image_module(image, code_of(frame));
	const char *name = path_basename(dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL) ?: "");
	return text_after(name, "libc.so") || text_after(name, "libc-2.") || text_after(name, "libpthread") ||
	       text_after(name, "ld-musl");
}

/* A stripped static program has no names, and then only the look of the mutex counts. */
static bool may_be_locking(struct image *image, const struct walk *walk)
{
	bool has_names = false;
	FOREACH_N(frame, walk->frames, MIN(walk->count, 4U)) {
		const char *name = name_of(image, frame);
		if (name &&
		    (strstr(name, "mutex_lock") || strstr(name, "mutex_timedlock") || strstr(name, "mutex_cond_lock")))
			return true;
		has_names |= name != NULL;
	}
	return !has_names;
}

/* A wait with a time limit ends by itself, and so is no part of a deadlock. */
static void find_mutex(struct image *image, struct waiter *waiter)
{
	const uint64_t *arguments = waiter->thread->arguments;
	int operation = (int)arguments[1] & FUTEX_CMD_MASK;
	struct mutex mutex;
	if (!waiter->is_in_call || waiter->thread->system_call != image->head->architecture->system_calls->futex ||
	    (operation != FUTEX_WAIT && operation != FUTEX_LOCK_PI) || arguments[3] != 0 ||
	    source_read(image->memory, &mutex, sizeof(mutex), arguments[0]) < 0 || !may_be_locking(image, waiter->walk))
		return;

	/* A robust mutex, and one that passes on priorities, has its owner in the very word that is waited on. */
	if (mutex.lock & FUTEX_WAITERS)
		waiter->owner_tid = mutex.lock & FUTEX_TID_MASK;
	else if (mutex.lock == 2 && mutex.users > 0)
		waiter->owner_tid = mutex.owner;
	if (waiter->owner_tid != 0)
		waiter->mutex = arguments[0];
}

static void find_owner(const struct waiters *waiters, struct waiter *waiter)
{
	waiter->owner = NO_THREAD;
	for (size_t i = 0; waiter->mutex && i < waiters->count; i++)
		if (waiters->items[i].thread->tid == waiter->owner_tid)
			waiter->owner = i;
}

/* Gives a thread of the first circle, or NO_THREAD. */
static size_t find_circle(struct waiters *waiters)
{
	for (size_t search = 1; search <= waiters->count; search++) {
		size_t at = search - 1;
		for (; at != NO_THREAD && waiters->items[at].search == 0; at = waiters->items[at].owner)
			waiters->items[at].search = search;
		if (at != NO_THREAD && waiters->items[at].search == search)
			return at;
	}
	return NO_THREAD;
}

/* The innermost that is the program's own, or NULL. */
static char *find_own_function(const struct image *image, const struct walk *walk)
{
	AUTO(frames_free) struct frames frames = { 0 };
	FOREACH_N(frame, walk->frames, MIN(walk->count, MAX_LIBRARY_FRAMES))
		symbols_add_frames(image, code_of(frame), &frames);
	FOREACH_N(frame, frames.items, frames.count) {
		AUTO_FREE char *name = name_make_plain(frame->function ?: "");
		if (module_is_runtime(frame->module) || file_is_library(frame->file) || name_is_library(name) ||
		    strstr(name, "lll_lock") || strstr(name, "mutex_lock"))
			continue;
		return *name ? TAKE(name, NULL) : NULL;
	}
	return NULL;
}

static void append_wait(char **text, const struct waiters *waiters, const struct waiter *waiter)
{
	AUTO_FREE char *function = find_own_function(waiters->image, waiter->walk);
	AUTO_FREE char *mutex = symbols_variable_at(waiters->image, waiter->mutex);
	text_append(text, "thread %" PRIu64, waiter->thread->tid);
	if (function)
		text_append(text, " in %.48s", function);
	if (mutex)
		text_append(text, " waits for %.48s", mutex);
	else
		text_append(text, " waits for the mutex at 0x%" PRIx64, waiter->mutex);

	if (waiter->owner_tid == waiter->thread->tid)
		text_append(text, ", which it holds itself");
	else
		text_append(text, ", which thread %" PRIu64 " holds", waiter->owner_tid);
	if (waiter->owner == NO_THREAD && waiters->count == waiters->image->notes->thread_count)
		text_append(text, ", and that thread has ended or is another process's");
}

static char *describe_circle(const struct waiters *waiters, size_t first)
{
	char *text = text_copy("A deadlock: ");
	size_t at = first, count = 0;
	do {
		if (count > 0 && count < MAX_NAMED_WAITS)
			text_append(&text, "; ");
		if (count++ < MAX_NAMED_WAITS)
			append_wait(&text, waiters, &waiters->items[at]);
		at = waiters->items[at].owner;
	} while (at != first);
	if (count > MAX_NAMED_WAITS)
		text_append(&text, "; and so on, through %zu threads", count);
	text_append(&text, ".");
	return text;
}

/* The function of the C library that the program has called, or else the system call. */
static char *name_call(struct image *image, const struct waiter *waiter)
{
	const struct walk *walk = waiter->walk;
	size_t count = 0;
	while (count < MIN(walk->count, MAX_LIBRARY_FRAMES) && is_in_c_library(image, &walk->frames[count]))
		count++;
	const char *name = NULL;
	if (count > 0 && count < MIN(walk->count, MAX_LIBRARY_FRAMES))
		name = name_of(image, &walk->frames[count - 1]);

	if (name && !streq(name, "syscall")) {
		name = text_after(name, "__GI_") ?: name;
		name += strspn(name, "_");
		name = text_after(name, "libc_") ?: name;
		return must(strndup(name, MIN(strcspn(name, "@."), 40U)));
	}
	return image_system_call(image, waiter->thread, waiter->walk->frames->pc);
}

/* The holder gets all registers of a thread, or none but those that /proc shows. */
static char *describe_state(struct image *image, const struct waiter *waiter)
{
	bool is_stuck = range_bytes(waiter->thread->float_registers) == 0;
	if (!waiter->is_in_call)
		return text_copy(is_stuck ? "stuck in the kernel" : "running");
	AUTO_FREE char *call = name_call(image, waiter);
	return text_format("%s in %s", is_stuck ? "stuck in the kernel," : "waiting", call);
}

/* Takes the one with the most threads out of the counts. */
static uint64_t append_commonest(char **text, json_t *counts)
{
	const char *state, *commonest = NULL;
	json_t *count;
	uint64_t most = 0;
	json_object_foreach(counts, state, count) {
		/* A thread that is stuck is the likeliest reason for a hang. */
		if (text_after(commonest ?: "", "stuck"))
			break;
		if ((uint64_t)json_integer_value(count) > most || text_after(state, "stuck")) {
			most = json_integer_value(count);
			commonest = state;
		}
	}
	text_append(text, "%" PRIu64 " %s %s", most, most == 1 ? "thread is" : "threads are", commonest);
	json_object_del(counts, commonest);
	return most;
}

static char *describe_states(const struct waiters *waiters)
{
	AUTO_JSON json_t *counts = must(json_object());
	const struct waiter *blocked = NULL;
	FOREACH_N(waiter, waiters->items, waiters->count) {
		AUTO_FREE char *state = describe_state(waiters->image, waiter);
		json_object_set_new_nocheck(counts, state, json_integer(object_number(counts, state, 0) + 1));
		/* The end of a chain of waits tells most. */
		if (waiter->mutex && (waiter->owner == NO_THREAD || !waiters->items[waiter->owner].mutex))
			blocked = blocked ?: waiter;
	}

	char *text = NULL;
	uint64_t left = waiters->image->notes->thread_count;
	for (int i = 0; i < MAX_NAMED_CALLS && json_object_size(counts) > 0; i++) {
		text_append(&text, "%s", i > 0 ? "; " : "");
		left -= append_commonest(&text, counts);
	}
	if (left > 0)
		text_append(&text, "; the other %" PRIu64 " are elsewhere", left);
	if (blocked) {
		text_append(&text, ". Among them, ");
		append_wait(&text, waiters, blocked);
	}
	text_append(&text, ".");
	return text;
}

char *waits_describe(struct image *image, const struct walk *walks, size_t count, size_t *ret_first)
{
	*ret_first = 0;
	if (!image->head->architecture->system_calls)
		return NULL;

	AUTO_FREE struct waiter *items = must(calloc(count, sizeof(*items)));
	struct waiters waiters = { .image = image, .items = items, .count = count };
	for (size_t i = 0; i < count; i++) {
		items[i] = (struct waiter){ .thread = &image->notes->threads[i], .walk = &walks[i] };
		AUTO_FREE char *call = image_system_call(image, items[i].thread, walks[i].frames->pc);
		items[i].is_in_call = call;
		find_mutex(image, &items[i]);
	}
	FOREACH_N(waiter, items, count)
		find_owner(&waiters, waiter);

	size_t first = find_circle(&waiters);
	if (first == NO_THREAD)
		return describe_states(&waiters);
	*ret_first = first;
	return describe_circle(&waiters, first);
}
