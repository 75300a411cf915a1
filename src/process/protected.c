/*
 * From Linux 7.2, /proc/PID/mem serves memory without read permission only to the process's tracer. Some runtimes
 * always have a little data in such memory: from Java 25, HotSpot fills one page and then protects it. For the sake of
 * that page the whole core would have to come from the kernel's stream. So a thread becomes the tracer for a moment,
 * and copies it.
 *
 * PTRACE_SEIZE neither stops nor signals the process. PTRACE_DETACH would need it stopped, so the thread just ends,
 * which detaches too.
 */
#include "process/protected.h"

#include <sys/ptrace.h>

#include "base/io.h"
#include "base/thread.h"
#include "process/memory.h"

/* The copies stay in the handler's memory. A process that has more is captured from the stream. */
#define MAX_COPIED_BYTES MIB

/* False once the limit is reached. */
static bool list_runs(struct process *process, const struct mapping *mapping, uint64_t *total_bytes)
{
	struct page_walk walk;
	struct page_run run;
	page_walk_start(&walk, process, mapping, mapping->memory);
	while (page_walk_next(&walk, &run) > 0) {
		*total_bytes += range_bytes(run.memory);
		if (*total_bytes > MAX_COPIED_BYTES)
			return false;
		*APPEND(process->copies, process->copy_count) = (struct memory_copy){ .memory = run.memory };
	}
	return true;
}

static void forget_copies(struct process *process)
{
	while (process->copy_count > 0)
		free(process->copies[--process->copy_count].bytes);
}

static bool is_protected(const struct mapping *mapping)
{
	return !mapping->readable && mapping->backing == BACKING_ANONYMOUS;
}

static bool has_protected_mapping(const struct process *process)
{
	FOREACH_N(mapping, process->maps.items, process->maps.count)
		if (is_protected(mapping))
			return true;
	return false;
}

void protected_pages_list(struct process *process)
{
	if (!has_protected_mapping(process) || kernel_serves_protected_pages())
		return;

	uint64_t total_bytes = 0;
	FOREACH_N(mapping, process->maps.items, process->maps.count)
		if (is_protected(mapping) && !list_runs(process, mapping, &total_bytes))
			return;
}

/* Gives the process if every page was copied, and otherwise NULL. */
static void *copy_as_tracer(void *argument)
{
	struct process *process = argument;
	/* Once the process has gone, its ID may be another's. */
	if (!process_exists(process) || ptrace(PTRACE_SEIZE, process->tid, NULL, NULL) < 0)
		return NULL;

	FOREACH_N(copy, process->copies, process->copy_count) {
		copy->bytes = must(malloc(range_bytes(copy->memory) + 1));
		if (pread_exact(process->mem_fd, copy->bytes, range_bytes(copy->memory), copy->memory.start) < 0)
			return NULL;
	}
	return process;
}

void protected_pages_copy(struct process *process)
{
	protected_pages_list(process);
	pthread_t thread;
	void *copied = NULL;
	if (process->copy_count > 0 && thread_start(&thread, copy_as_tracer, process) >= 0)
		pthread_join(thread, &copied);
	if (!copied)
		forget_copies(process);
}
