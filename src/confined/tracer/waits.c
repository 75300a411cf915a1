/* A thread that waits for a lock is in the system call futex. Its first argument lies in the lock, near its holder. */
#include "tracer/waits.h"

#include <linux/futex.h>

#include "base/io.h"
#include "base/map.h"
#include "base/units.h"
#include "explain/names.h"
#include "explain/roles.h"
#include "tracer/symbols.h"

/* The frames of a wait lie within so many of its system call. */
#define WAITING_FRAMES 10U
#define MAX_ACTIVITIES 4096
/* Python's global lock has its holder at most so far before the word on which its threads wait. */
#define GIL_REACH_BYTES 88
/* In glibc's rwlock, both such words lie in the second eight bytes. */
#define RWLOCK_WORDS_OFFSET 8
#define RWLOCK_WRITER_OFFSET 24

/* glibc's, on 64-bit machines. */
struct mutex {
	uint32_t lock, count, owner, users;
};

struct waiter {
	struct image *image;
	const struct threads *threads;
	const struct thread *thread;
	const struct stack *stack;
	struct activity *activity;
	uint64_t word; /* on which it waits */
};

static bool has_frame(const struct stack *stack, const char *part)
{
	FOREACH_N(frame, stack->native.items, MIN(stack->native.count, (size_t)WAITING_FRAMES))
		if (strstr(frame->function ?: "", part))
			return true;
	return false;
}

static bool has_thread(const struct threads *threads, uint64_t tid)
{
	FOREACH_N(thread, threads->items, threads->count)
		if (thread->tid == tid)
			return true;
	return false;
}

/* holder_tid is 0 if it is not known. */
static void await_lock(const struct waiter *waiter, const char *name, uint64_t holder_tid)
{
	struct activity *activity = waiter->activity;
	activity->is_for_lock = true;
	activity->holder_tid = holder_tid ?: UNKNOWN;
	text_set(&activity->awaited, "%.100s", name);
	if (holder_tid == activity->tid)
		text_append(&activity->awaited, ", which it holds itself");
	else if (holder_tid != 0)
		text_append(&activity->awaited, ", which thread %" PRIu64 " holds", holder_tid);
	if (holder_tid != 0 && !has_thread(waiter->threads, holder_tid))
		text_append(&activity->awaited, ", and that thread has ended or is another process's");
}

static char *name_lock(const struct waiter *waiter, const char *kind, uint64_t address)
{
	return symbols_variable_at(waiter->image, address) ?: text_format("the %s at 0x%" PRIx64, kind, address);
}

/* A stripped static program has no names, and then only the look of the mutex counts. */
static bool find_mutex(const struct waiter *waiter, int operation)
{
	const struct frames *frames = &waiter->stack->native;
	bool has_names = frames->items[0].function || frames->items[MIN(frames->count - 1, 1U)].function ||
	                 module_is_runtime(frames->items->module);
	bool is_locking = has_frame(waiter->stack, "mutex_lock") || has_frame(waiter->stack, "mutex_timedlock") ||
	                  has_frame(waiter->stack, "mutex_clocklock") || has_frame(waiter->stack, "mutex_cond_lock");
	struct mutex mutex;
	if ((!is_locking && (has_names || operation == FUTEX_WAIT_BITSET)) ||
	    source_read(waiter->image->memory, &mutex, sizeof(mutex), waiter->word) < 0)
		return false;

	/* A robust mutex, and one that passes on priorities, has its owner in the very word that is waited on. */
	uint64_t holder = 0;
	if (mutex.lock & FUTEX_WAITERS)
		holder = mutex.lock & FUTEX_TID_MASK;
	else if (mutex.lock == 2 && mutex.users > 0)
		holder = mutex.owner;
	AUTO_FREE char *name = name_lock(waiter, "mutex", waiter->word);
	if (holder != 0 || is_locking)
		await_lock(waiter, name, holder);
	return holder != 0 || is_locking;
}

static bool find_rwlock(const struct waiter *waiter)
{
	if (!has_frame(waiter->stack, "pthread_rwlock_"))
		return false;
	uint64_t lock = waiter->word / WORD_BYTES * WORD_BYTES - RWLOCK_WORDS_OFFSET;
	uint32_t writer = source_word(waiter->image->memory, lock + RWLOCK_WRITER_OFFSET);
	AUTO_FREE char *name = name_lock(waiter, "rwlock", lock);
	if (!has_thread(waiter->threads, writer)) {
		text_append(&name, ", which is held for reading");
		writer = 0;
	}
	await_lock(waiter, name, writer);
	return true;
}

/* A join waits on a word in the other thread's control block. */
static bool find_join(const struct waiter *waiter)
{
	FOREACH_N(other, waiter->threads->items, waiter->threads->count) {
		if (other == waiter->thread || !range_has(other->control_block, waiter->word) ||
		    (!has_frame(waiter->stack, "join") && (uint32_t)waiter->thread->noted->arguments[2] != other->tid))
			continue;
		waiter->activity->holder_tid = other->tid;
		text_set(&waiter->activity->awaited, "thread %" PRIu64 " to end", other->tid);
		return true;
	}
	return false;
}

/* A thread asks for the global lock again and again, so its time limit ends nothing. */
static bool find_gil(const struct waiter *waiter)
{
	for (uint64_t back = 0; has_frame(waiter->stack, "pthread_cond_") && back <= GIL_REACH_BYTES;
	     back += WORD_BYTES) {
		uint64_t place = waiter->word / WORD_BYTES * WORD_BYTES - back,
			 state = source_word(waiter->image->memory, place);
		bool is_locked = (uint32_t)source_word(waiter->image->memory, place + WORD_BYTES) == 1;
		FOREACH_N(other, waiter->threads->items, is_locked ? waiter->threads->count : 0) {
			if (other != waiter->thread && other->script && state != 0 && other->script->state == state) {
				await_lock(waiter, "the GIL", other->tid);
				waiter->activity->is_timed = false;
				return true;
			}
		}
	}
	return false;
}

/* Python's own conditions, queues and joins wait on locks too, but in its library. */
static void find_python_lock(const struct waiter *waiter)
{
	const struct stack *stack = waiter->stack;
	if (stack->language == LANGUAGE_PYTHON &&
	    role_in_script(stack->script.items, stack->language) != ROLE_RUNTIME &&
	    (has_frame(stack, "PyThread_acquire_lock") || has_frame(stack, "_PyMutex_Lock") ||
	     has_frame(stack, "_PyParkingLot")))
		await_lock(waiter, "a Python lock", 0);
}

static void find_lock(struct waiter *waiter)
{
	const struct core_thread *noted = waiter->thread->noted;
	int operation = (int)noted->arguments[1] & FUTEX_CMD_MASK;
	waiter->word = noted->arguments[0];
	if (!core_thread_may_be_in_futex(waiter->image->head->architecture, noted) ||
	    (operation != FUTEX_WAIT && operation != FUTEX_LOCK_PI && operation != FUTEX_WAIT_BITSET))
		return;
	waiter->activity->is_timed = noted->arguments[3] != 0;
	if (!find_mutex(waiter, operation) && !find_rwlock(waiter) && !find_join(waiter) && !find_gil(waiter))
		find_python_lock(waiter);
}

/* The function of the C library that the program has called, or else the system call. */
static char *name_call(const struct stack *stack, const char *system_call, bool is_futex)
{
	const char *name = NULL;
	FOREACH_N(frame, stack->native.items, stack->native.count) {
		const char *module = path_basename(frame->module ?: "");
		if (!text_after(module, "libc.so") && !text_after(module, "libc-2.") &&
		    !text_after(module, "libpthread") && !text_after(module, "ld-musl"))
			break;
		name = frame->function;
	}
	if (name && !streq(name, "syscall") && !strstr(name, "clone")) {
		name = text_after(name, "__GI_") ?: name;
		name += strspn(name, "_");
		return text_copy(text_after(name, "libc_") ?: name);
	}
	/* After an earlier stop, such a call has lost its name. */
	if (streq(system_call, "restart_syscall") || strstr(system_call, "nanosleep") || is_futex)
		return text_copy("a timed call");
	return text_copy(system_call);
}

static char *describe_running(const struct stack *stack)
{
	FOREACH_N(frame, stack->native.items, MIN(stack->native.count, (size_t)WAITING_FRAMES))
		if (strstr(frame->function ?: "", "RegExp"))
			return text_copy("busy in a regular expression");
	return text_copy("busy");
}

static void describe_thread(struct waiter *waiter)
{
	struct activity *activity = waiter->activity;
	const struct thread *thread = waiter->thread;
	AUTO_FREE char *system_call = image_system_call(waiter->image, thread->noted, thread->walk.frames->pc);
	if (system_call && !activity->awaited)
		find_lock(waiter);
	if (thread->script && thread->script->awaited_lock) {
		await_lock(waiter, thread->script->awaited_lock, thread->script->holder_tid);
		activity->is_timed = false;
	}
	if (activity->is_for_lock && activity->state == THREAD_RUNNING)
		activity->state = THREAD_WAITING;

	AUTO_FREE char *call = name_call(waiter->stack, system_call ?: "a page fault", activity->is_timed);
	if (activity->state == THREAD_STUCK && !strstr(activity->doing ?: "", "stuck"))
		text_set(&activity->doing, "stuck in the kernel, %s%s", activity->doing ? "" : "in ",
		         activity->doing ?: call);
	else if (!system_call || activity->state == THREAD_RUNNING)
		free(TAKE(activity->doing, describe_running(waiter->stack)));
	else if (!activity->doing)
		activity->doing = text_format("waiting in %.60s", call);
}

/* Go's locks do not say who holds them. */
static void describe_goroutines(const struct stack *stack, struct activity *activity)
{
	activity->goroutine_count = stack->thread_count;
	activity->is_for_lock = has_frame(stack, "Mutex).Lock") || has_frame(stack, "Mutex).RLock");
	if (activity->is_for_lock)
		activity->awaited = text_copy("a mutex");
}

static void take_place(const struct findings *findings, const struct stack *stack, struct activity *activity)
{
	free(TAKE(activity->location, location_find(findings, stack)));
	const char *location = activity->location ?: "", *end = strstr(location, " at ") ?: strchr(location, '\0');
	text_replace(&activity->function, NULL);
	if (end > location && !strstr(location, " + 0x"))
		activity->function = must(strndup(location, end - location));
}

void waits_find(struct image *image, const struct threads *threads, const struct findings *findings,
                struct record *record)
{
	/* What the kernel has told is kept, for the threads that are still there. */
	AUTO_RECORD struct record *earlier = record_new(0);
	AUTO(map_free) struct map told = { 0 };
	SWAP(record->activities, earlier->activities);
	FOREACH_N(activity, earlier->activities.items, earlier->activities.count)
		map_add(&told, hash_label(activity->tid).text)->number = activity - earlier->activities.items;

	FOREACH_N(thread, threads->items, MIN(threads->count, (size_t)MAX_ACTIVITIES)) {
		if (thread->stack == SIZE_MAX)
			continue;
		struct activity *activity = record_add_activity(record, thread->tid);
		const struct map_entry *known = map_find(&told, hash_label(thread->tid).text);
		if (known)
			SWAP(*activity, earlier->activities.items[known->number]);
		const struct stack *stack = &findings->stacks[thread->stack];
		take_place(findings, stack, activity);
		describe_thread(&(struct waiter){
			.image = image, .threads = threads, .thread = thread, .stack = stack, .activity = activity });
	}
	FOREACH_N(stack, findings->stacks, findings->stack_count) {
		if (!stack->is_of_goroutines)
			continue;
		struct activity *activity = record_add_activity(record, UNKNOWN);
		take_place(findings, stack, activity);
		describe_goroutines(stack, activity);
	}
}
