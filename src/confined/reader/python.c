/* Adds the frames of a living Python process to its stacks core: whatever a walk of them reads. */
#include "base/io.h"
#include "elfcore/linkmap.h"
#include "reader/jobs.h"
#include "runtime/python_frames.h"

#define CACHED_PAGES 256
/* Memory is taken in aligned pieces of this size, so that the fields of one object make one segment. */
#define PIECE_BYTES 64U
/* A core has room for twice as many segments. Past this the frames are left out, and the trace says so. */
#define MAX_SEGMENTS 32768

struct python_walk {
	struct source process;
	struct link_map map;
	struct ranges read;
	struct {
		uint64_t address;
		uint8_t bytes[BLOCK_BYTES];
	} pages[CACHED_PAGES];
};

static uint64_t find_symbol(void *context, const char *library, const char *name)
{
	const struct python_walk *walk = context;
	FOREACH_N(entry, walk->map.entries, walk->map.count) {
		if (entry != walk->map.entries && !text_after(path_basename(entry->name), library))
			continue;
		uint64_t address = link_entry_find_symbol(entry, walk->process, name);
		if (address != 0)
			return address;
	}
	return 0;
}

static int read_and_note(void *context, void *buffer, size_t length, uint64_t address)
{
	struct python_walk *walk = context;
	for (size_t done = 0, step; done < length; done += step) {
		uint64_t within = (address + done) % BLOCK_BYTES, start = address + done - within;
		__auto_type page = &walk->pages[start / BLOCK_BYTES % CACHED_PAGES];
		if (start == 0)
			return -EFAULT;
		if (TAKE(page->address, 0) != start && source_read(walk->process, page->bytes, BLOCK_BYTES, start) < 0)
			return -EFAULT;
		page->address = start;
		step = MIN(length - done, BLOCK_BYTES - within);
		memcpy((char *)buffer + done, page->bytes + within, step);
	}
	ranges_add(&walk->read,
	           (struct range){ address / PIECE_BYTES * PIECE_BYTES, align_up(address + length, PIECE_BYTES) });
	return 0;
}

void stacks_add_python_frames(struct stacks *stacks, struct source process)
{
	AUTO_FREE struct python_walk *walk = must(calloc(1, sizeof(*walk)));
	walk->process = process;
	link_map_read(&walk->map, stacks->notes, stacks->memory);
	struct scene scene = {
		.memory = { .read = read_and_note, .context = walk },
		.has_heap = true,
		.is_64_bit = stacks->head->word_bytes == WORD_BYTES,
		.symbols = { .find = find_symbol, .context = walk },
	};
	struct script_threads threads = { 0 };
	python_find_threads(&scene, &threads);
	FOREACH_N(thread, threads.items, threads.count)
		frames_free(&thread->frames);
	free(threads.items);

	/* A range may run over several mappings, and stacks_add() takes only the first. */
	ranges_normalize(&walk->read);
	FOREACH_N(range, walk->read.items, walk->read.count <= MAX_SEGMENTS ? walk->read.count : 0)
		for (uint64_t start = range->start; start < range->end; start = align_up(start + 1, BLOCK_BYTES))
			stacks_add(stacks, (struct range){ start, MIN(range->end, align_up(start + 1, BLOCK_BYTES)) });
	ranges_free(&walk->read);
	link_map_free(&walk->map);
}
