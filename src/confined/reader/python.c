/* Adds the frames of a Python process to its stacks core: whatever a walk of them reads. */
#include "base/io.h"
#include "elfcore/linkmap.h"
#include "reader/jobs.h"
#include "runtime/python_frames.h"
#include "runtime/python_layout.h"

#define CACHED_PAGES 256
/* Memory is taken in aligned pieces of this size, so that the fields of one object make one segment. */
#define PIECE_BYTES 64U
/* A core has room for twice as many segments. Past this the frames are left out, and the trace says so. */
#define MAX_SEGMENTS 32768
#define MAX_DATA_BYTES (16 * MIB)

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

/*
 * A core has no symbols. But _PyRuntime starts with a cookie, or before 3.13 has these three words near its start: the
 * first interpreter, the main one, and their count. 0 if it is not in the segment.
 */
static uint64_t search_for_runtime(const struct stacks *stacks, const struct segment *data, unsigned minor_version)
{
	size_t count = MIN(data->file_bytes, MAX_DATA_BYTES) / WORD_BYTES;
	AUTO_FREE uint64_t *words = must(calloc(count + 1, WORD_BYTES));
	struct python_layout layout;
	bool is_old = python_find_layout(stacks->memory, 0, minor_version, &layout);
	source_read(stacks->memory, words, count * WORD_BYTES, data->memory.start);
	for (size_t i = 0; i + 2 < count; i++) {
		uint64_t address = data->memory.start + i * WORD_BYTES;
		if (memcmp(&words[i], PYTHON_COOKIE, WORD_BYTES) == 0)
			return address;
		if (is_old && words[i] > BLOCK_BYTES && words[i] == words[i + 1] && words[i + 2] == 1 &&
		    source_word(stacks->memory, source_word(stacks->memory, words[i] + layout.first_thread) +
		                                        2 * WORD_BYTES) == words[i])
			return address - layout.first_interpreter;
	}
	return 0;
}

static struct python_places search_core(const struct stacks *stacks)
{
	struct python_places places = { 0 };
	FOREACH_N(file, stacks->notes->files, stacks->notes->file_count) {
		const char *version = strstr(path_basename(file->path), "python3.");
		FOREACH_N(segment, stacks->head->segments, version ? stacks->head->segment_count : 0) {
			bool is_its_data = range_has(file->memory, segment->memory.start) ||
			                   segment->memory.start == file->memory.end;
			if (places.runtime != 0 || !is_its_data || !(segment->flags & PF_W))
				continue;
			places.minor_version = strtoul(version + strlen("python3."), NULL, 10);
			places.runtime = search_for_runtime(stacks, segment, places.minor_version);
		}
	}
	return places;
}

static uint64_t hash_frames(const struct frames *frames)
{
	uint64_t hash = 0;
	FOREACH_N(frame, frames->items, frames->count)
		hash = hash_bytes(hash ^ frame->line, frame->function ?: "", strlen(frame->function ?: ""));
	return hash;
}

uint64_t stacks_add_python_frames(struct stacks *stacks, const struct source *process)
{
	AUTO_FREE struct python_walk *walk = must(calloc(1, sizeof(*walk)));
	walk->process = process ? *process : stacks->memory;
	if (process)
		link_map_read(&walk->map, stacks->notes, stacks->memory);
	struct scene scene = {
		.memory = { .read = read_and_note, .context = walk },
		.has_heap = true,
		.is_64_bit = stacks->head->word_bytes == WORD_BYTES,
		.symbols = { .find = find_symbol, .context = walk },
	};
	struct script_threads threads = { 0 };
	if (process)
		python_find_threads(&scene, &threads);
	else
		python_read_threads(scene.memory, search_core(stacks), &threads);
	uint64_t key = 0;
	FOREACH_N(thread, threads.items, threads.count) {
		const struct core_thread *crashed = stacks->notes->threads;
		if (crashed && range_has(thread_control_block(stacks->head->architecture, crashed->thread_pointer),
		                         thread->control_block))
			key = hash_frames(&thread->frames);
		frames_free(&thread->frames);
	}
	free(threads.items);
	free(threads.remark);

	/* A range may run over several mappings, and stacks_add() takes only the first. */
	ranges_normalize(&walk->read);
	FOREACH_N(range, walk->read.items, walk->read.count <= MAX_SEGMENTS ? walk->read.count : 0)
		for (uint64_t start = range->start; start < range->end; start = align_up(start + 1, BLOCK_BYTES))
			stacks_add(stacks, (struct range){ start, MIN(range->end, align_up(start + 1, BLOCK_BYTES)) });
	ranges_free(&walk->read);
	link_map_free(&walk->map);
	return key;
}
