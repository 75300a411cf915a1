/* The runs lie in the copy one behind the other. Each thread fills the next share of it, and then checks the hold. */
#include "handler/release/saved.h"

#include <sys/mman.h>

#include "base/io.h"
#include "base/thread.h"

#define MAX_THREADS 8
/* Whole huge pages, so that no two threads wait for the same one. */
#define SHARE_BYTES (4 * MIB)

struct filling {
	struct saved *saved;
	const struct process *process;
	struct intake *intake;
	atomic_uint_fast64_t next_share;

	pthread_mutex_t mutex;
	uint64_t good_bytes; /* of the copy */
	atomic_int error;    /* of the share that starts there */
};

void saved_add_run(struct saved *saved, struct page_run pages)
{
	APPEND(saved->runs, saved->count)->pages = pages;
	saved->total_bytes += range_bytes(pages.memory);
}

int saved_add_mapping(struct saved *saved, const struct process *process, const struct mapping *mapping,
                      struct range memory)
{
	struct page_walk walk;
	struct page_run pages;
	int r;
	page_walk_start(&walk, process, mapping, memory);
	while ((r = page_walk_next(&walk, &pages)) > 0)
		saved_add_run(saved, pages);
	return r;
}

static int read_share(const struct filling *filling, struct range share)
{
	const struct saved *saved = filling->saved;
	size_t i = range_search(&saved->runs->place, saved->count, sizeof(struct saved_run), share.start);
	AUTO_FREE struct page_run *parts = NULL;
	size_t count = 0;
	for (; i < saved->count && saved->runs[i].place.start < share.end; i++) {
		const struct saved_run *run = &saved->runs[i];
		struct range place = range_overlap(run->place, share);
		struct page_run *part = APPEND(parts, count);
		*part = run->pages;
		part->memory.start += place.start - run->place.start;
		part->memory.end = part->memory.start + range_bytes(place);
	}
	return memory_read_runs(filling->process, parts, count, saved->copy + share.start);
}

/* A SIGKILL can abort the dump at any moment, and the process's exit then changes and frees its memory. */
static int fill_share(const struct filling *filling, struct range share)
{
	if (filling->saved->is_dropped)
		return -ENOMEM;
	int r = read_share(filling, share);
	if (!filling->intake)
		return r;
	int held = process_check_dumping(filling->process);
	if (!intake_is_held(filling->intake))
		return -ESRCH;
	intake_note_progress(filling->intake);
	return held ?: r;
}

static void *fill_shares(void *argument)
{
	struct filling *filling = argument;
	struct saved *saved = filling->saved;
	while (filling->error == 0) {
		uint64_t start = atomic_fetch_add(&filling->next_share, 1) * SHARE_BYTES;
		if (start >= saved->total_bytes)
			break;
		int r = fill_share(filling, (struct range){ .start = start, .end = start + SHARE_BYTES });

		pthread_mutex_lock(&filling->mutex);
		if (r < 0 && start < filling->good_bytes) {
			filling->good_bytes = start;
			filling->error = r;
		}
		pthread_mutex_unlock(&filling->mutex);
	}
	return NULL;
}

static void place_runs(struct saved *saved)
{
	qsort(saved->runs, saved->count, sizeof(struct saved_run), range_compare);
	uint64_t end = 0;
	FOREACH_N(run, saved->runs, saved->count) {
		run->place = (struct range){ .start = end, .end = end + range_bytes(run->pages.memory) };
		end = run->place.end;
	}
}

static void cut_runs(struct saved *saved, uint64_t good_bytes)
{
	size_t index = range_search(&saved->runs->place, saved->count, sizeof(struct saved_run), good_bytes);
	struct saved_run *last = &saved->runs[index];
	saved->cut_address = last->pages.memory.start + (good_bytes - last->place.start);
	last->pages.memory.end = saved->cut_address;
	saved->count = index + (range_bytes(last->pages.memory) > 0);
}

int saved_fill(struct saved *saved, const struct process *process, struct intake *intake)
{
	if (saved->total_bytes == 0)
		return 0;
	place_runs(saved);
	void *copy = mmap(NULL, saved->total_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED) {
		saved->count = 0;
		return last_error();
	}
	madvise(copy, saved->total_bytes, MADV_HUGEPAGE);
	saved->copy = copy;

	struct filling filling = { .saved = saved,
		                   .process = process,
		                   .intake = intake,
		                   .mutex = PTHREAD_MUTEX_INITIALIZER,
		                   .good_bytes = saved->total_bytes };
	uint64_t shares = align_up(saved->total_bytes, SHARE_BYTES) / SHARE_BYTES;
	threads_run(threads_available(MIN(shares, (uint64_t)MAX_THREADS)), fill_shares, &filling);
	if (filling.error < 0)
		cut_runs(saved, filling.good_bytes);
	return filling.error;
}

struct range saved_find(const struct saved *saved, struct range memory, const uint8_t **ret_bytes)
{
	size_t index = range_search(saved->runs, saved->count, sizeof(struct saved_run), memory.start);
	if (index == saved->count || saved->runs[index].pages.memory.start >= memory.end)
		return (struct range){ .start = memory.end, .end = memory.end };

	const struct saved_run *run = &saved->runs[index];
	struct range part = range_overlap(run->pages.memory, memory);
	*ret_bytes = saved->copy + run->place.start + (part.start - run->pages.memory.start);
	return part;
}

void saved_drop(struct saved *saved)
{
	saved->is_dropped = true;
	if (saved->copy)
		madvise(saved->copy, saved->total_bytes, MADV_DONTNEED);
}

void saved_free(struct saved *saved)
{
	if (saved->copy)
		munmap(saved->copy, saved->total_bytes);
	free(saved->runs);
	*saved = (struct saved){ 0 };
}
