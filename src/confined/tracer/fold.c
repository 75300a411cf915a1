/* Folding comes before the names are looked up, since an overflowed stack has a hundred thousand frames. */
#include "tracer/fold.h"

#include "tracer/guess.h"
#include "tracer/symbols.h"
#include "tracer/tail_calls.h"

#define MAX_CYCLE_FRAMES 24
#define MIN_CYCLE_COUNT 4
/* Of a stack that is too long, so many frames of its outer end are shown. */
#define OUTER_FRAMES 16U

/* So many frames from start on, which are there count times in a row. */
struct run {
	size_t start, frames, count;
};

static struct run find_run(const struct walk *walk, size_t start)
{
	for (size_t frames = 1; frames <= MAX_CYCLE_FRAMES; frames++) {
		size_t end = start + frames;
		while (end < walk->count && walk->frames[end].pc == walk->frames[end - frames].pc &&
		       end != walk->origin)
			end++;
		if ((end - start) / frames >= MIN_CYCLE_COUNT)
			return (struct run){ .start = start, .frames = frames, .count = (end - start) / frames };
	}
	return (struct run){ .start = start, .frames = 1, .count = 1 };
}

static void add_frame(const struct image *image, const struct walk *walk, size_t index, struct frames *frames)
{
	const struct raw_frame *raw = &walk->frames[index];
	/* Without debug information: where nothing follows a call, the compiler knew that it would not return. */
	size_t first = frames->count;
	if (first > 0 && !frames->items[first - 1].file && !raw->is_exact && symbols_function_ends_at(image, raw->pc))
		frames->items[first - 1].never_returns = true;
	if (index > 0 && index < walk->origin + walk->frames_with_tail_calls && !raw->is_exact &&
	    raw->found_by == FOUND_BY_TABLES && image->head->architecture->calls)
		tail_calls_add(image, raw, frames);
	first = frames->count;
	symbols_add_frames(image, raw->pc - !raw->is_exact, frames);
	FOREACH_N(frame, frames->items + first, frames->count - first) {
		frame->address = raw->pc;
		frame->module_offset += !raw->is_exact;
		frame->stack_pointer = raw->stack_pointer;
		frame->found_by = raw->found_by;
	}
	frames->items[first].calls_pointer =
		!raw->is_exact && image->head->architecture->calls && call_before(image, raw->pc) == UNKNOWN;
	frames->items[first].is_interrupted = raw->is_interrupted;
	frames->items[first].is_origin = index == walk->origin;
}

static void add_run(const struct image *image, const struct walk *walk, struct run run, struct frames *frames)
{
	size_t first = frames->count;
	for (size_t i = 0; i < run.frames; i++)
		add_frame(image, walk, run.start + i, frames);
	if (run.count > 1 && frames->count > first) {
		frames->items[frames->count - 1].cycle_frames = frames->count - first;
		frames->items[frames->count - 1].cycle_count = run.count;
	}
}

static void cut_frames(struct frames *frames, size_t count)
{
	for (; frames->count > count; frames->count--) {
		struct stack_frame *last = &frames->items[frames->count - 1];
		last[-1].omitted += last->omitted + 1;
		frame_free(last);
	}
}

struct frames fold_walk(const struct image *image, const struct walk *walk)
{
	struct frames frames = { 0 };
	size_t next = 0, inner_frames = STACK_MAX_FRAMES - 2 * OUTER_FRAMES;
	while (next < walk->count && frames.count < inner_frames) {
		struct run run = find_run(walk, next);
		add_run(image, walk, run, &frames);
		next += run.frames * run.count;
	}

	size_t outer_start = MAX(next, sub_or_zero(walk->count, OUTER_FRAMES));
	if (frames.count > 0)
		frames.items[frames.count - 1].omitted = outer_start - next;
	for (size_t i = outer_start; i < walk->count; i++)
		add_frame(image, walk, i, &frames);
	cut_frames(&frames, STACK_MAX_FRAMES);
	return frames;
}
