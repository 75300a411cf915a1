/* The runs lie in the copy one behind the other. Each thread fills the next share of it, and then checks the hold. */
#include "handler/release/taken.h"

#include <sys/mman.h>

#include "base/io.h"
#include "base/thread.h"

#define MAX_THREADS 8
/* Whole huge pages, so that no two threads wait for the same one. */
#define SHARE_BYTES (4 * MIB)

struct filling {
	struct taken *taken;
	const struct process *process;
	struct intake *intake;
	atomic_uint_fast64_t next_share;

	pthread_mutex_t mutex;
	atomic_int error; /* of the share that starts at good_bytes */
};

int taken_add(struct taken *taken, const struct process *process, const struct mapping *mapping, struct range memory)
{
	struct page_walk walk;
	struct page_run pages;
	int r;
	page_walk_start(&walk, process, mapping, memory);
	while ((r = page_walk_next(&walk, &pages)) > 0) {
		struct range place = { .start = taken->total_bytes,
			               .end = taken->total_bytes + range_bytes(pages.memory) };
		*APPEND(taken->runs, taken->count) = (struct taken_run){ .pages = pages, .place = place };
		taken->total_bytes = place.end;
	}
	return r;
}

static int read_share(const struct filling *filling, struct range share)
{
	const struct taken *taken = filling->taken;
	size_t i = range_search(&taken->runs->place, taken->count, sizeof(struct taken_run), share.start);
	AUTO_FREE struct page_run *parts = NULL;
	size_t count = 0;
	for (; i < taken->count && taken->runs[i].place.start < share.end; i++) {
		const struct taken_run *run = &taken->runs[i];
		struct range place = range_overlap(run->place, share);
		struct page_run *part = APPEND(parts, count);
		*part = run->pages;
		part->memory.start += place.start - run->place.start;
		part->memory.end = part->memory.start + range_bytes(place);
	}
	return memory_read_runs(filling->process, parts, count, taken->copy + share.start);
}

/* A SIGKILL can abort the dump at any moment, and the process's exit then changes and frees its memory. */
static int fill_share(const struct filling *filling, struct range share)
{
	if (filling->taken->is_dropped)
		return -ENOMEM;
	int r = read_share(filling, share);
	int held = process_check_dumping(filling->process);
	if (!intake_is_held(filling->intake))
		return -ESRCH;
	intake_note_progress(filling->intake);
	return held ?: r;
}

static void *fill_shares(void *argument)
{
	struct filling *filling = argument;
	struct taken *taken = filling->taken;
	while (filling->error == 0) {
		uint64_t start = atomic_fetch_add(&filling->next_share, 1) * SHARE_BYTES;
		if (start >= taken->total_bytes)
			break;
		int r = fill_share(filling, (struct range){ .start = start, .end = start + SHARE_BYTES });

		pthread_mutex_lock(&filling->mutex);
		if (r < 0 && start < taken->good_bytes) {
			taken->good_bytes = start;
			filling->error = r;
		}
		pthread_mutex_unlock(&filling->mutex);
	}
	return NULL;
}

int taken_fill(struct taken *taken, const struct process *process, struct intake *intake)
{
	if (taken->total_bytes == 0)
		return 0;
	void *copy = mmap(NULL, taken->total_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return last_error();
	madvise(copy, taken->total_bytes, MADV_HUGEPAGE);
	taken->copy = copy;
	taken->good_bytes = taken->total_bytes;

	struct filling filling = {
		.taken = taken, .process = process, .intake = intake, .mutex = PTHREAD_MUTEX_INITIALIZER
	};
	uint64_t shares = align_up(taken->total_bytes, SHARE_BYTES) / SHARE_BYTES;
	threads_run(threads_available(MIN(shares, (uint64_t)MAX_THREADS)), fill_shares, &filling);
	return filling.error;
}

bool taken_next_run(const struct taken *taken, struct range *memory, struct page_run *ret)
{
	size_t index = range_search(taken->runs, taken->count, sizeof(struct taken_run), memory->start);
	if (index == taken->count || taken->runs[index].pages.memory.start >= memory->end)
		return false;
	*ret = taken->runs[index].pages;
	memory->start = ret->memory.end;
	return true;
}

int taken_read(const struct taken *taken, struct range memory, uint8_t *buffer)
{
	size_t index = range_search(taken->runs, taken->count, sizeof(struct taken_run), memory.start);
	assert(index < taken->count);
	const struct taken_run *run = &taken->runs[index];
	assert(run->pages.memory.start <= memory.start && memory.end <= run->pages.memory.end);

	uint64_t start = run->place.start + (memory.start - run->pages.memory.start);
	if (start + range_bytes(memory) > taken->good_bytes)
		return -ESRCH;
	memcpy(buffer, taken->copy + start, range_bytes(memory));
	return 0;
}

void taken_drop(struct taken *taken)
{
	taken->is_dropped = true;
	if (taken->copy)
		madvise(taken->copy, taken->total_bytes, MADV_DONTNEED);
}

void taken_free(struct taken *taken)
{
	if (taken->copy)
		munmap(taken->copy, taken->total_bytes);
	free(taken->runs);
	*taken = (struct taken){ 0 };
}
