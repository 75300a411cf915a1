/* Follows the jumps from the function that was called, until one leads to the function that is running. */
#include "tracer/tail_calls.h"

#include <dwarf.h>

#include "base/io.h"
#include "base/text.h"
#include "explain/names.h"
#include "tracer/guess.h"
#include "tracer/scopes.h"
#include "tracer/symbols.h"

#define MAX_JUMPS 4
#define MAX_VISITS 2000
#define POINTER_REACH_BYTES (16 * KIB)

struct search {
	const struct image *image;
	struct symbols symbols;
	char *callee; /* its plain name */
	unsigned visits;
	bool wants_second_way;     /* to the callee */
	uint64_t jumps[MAX_JUMPS]; /* the outermost first */
	size_t count;
};

static bool is_callee(struct search *search, const char *symbol)
{
	AUTO_FREE char *function = symbols_demangle(symbol), *name = name_make_plain(function ?: "");
	const char *helper = name_of_helper(name);
	if (!streq(name, search->callee) && !(helper && streq(helper, name_of_helper(search->callee))))
		return false;
	return !TAKE(search->wants_second_way, false);
}

static const char *path_of(const struct search *search, uint64_t address)
{
	return dwfl_module_info(image_module(search->image, address), NULL, NULL, NULL, NULL, NULL, NULL, NULL) ?: "";
}

static uint64_t find_by_name(const struct search *search, uint64_t near, const char *name)
{
	if (!name)
		return 0;
	return search->symbols.find(search->symbols.context, path_basename(path_of(search, near)), name);
}

static bool search_function(struct search *search, uint64_t address, size_t depth);

static bool search_jump(struct search *search, Dwarf_Die *site, Dwarf_Addr bias, size_t depth)
{
	/* The entry has the address of the jump, or else the one behind it. */
	Dwarf_Addr address = 0, start = 0;
	if (dwarf_formaddr(dwarf_attr(site, DW_AT_call_pc, &(Dwarf_Attribute){ 0 }), &address) < 0) {
		dwarf_formaddr(dwarf_attr(site, DW_AT_call_return_pc, &(Dwarf_Attribute){ 0 })
		                       ?: dwarf_attr(site, DW_AT_low_pc, &(Dwarf_Attribute){ 0 }),
		               &address);
		address--;
	}
	search->jumps[depth] = address + bias;
	search->count = depth + 1;

	Dwarf_Die target = *site;
	if (!entry_follow(&target, DW_AT_call_origin) && !entry_follow(&target, DW_AT_abstract_origin))
		return false;
	const char *name = entry_text(&target, DW_AT_linkage_name) ?: dwarf_diename(&target);
	if (dwarf_ranges(&target, 0, &(Dwarf_Addr){ 0 }, &start, &(Dwarf_Addr){ 0 }) > 0)
		return search_function(search, start + bias, depth + 1);
	return is_callee(search, name) ||
	       search_function(search, find_by_name(search, address + bias, name), depth + 1);
}

static bool search_scope(struct search *search, Dwarf_Die *scope, Dwarf_Addr bias, size_t depth)
{
	FOREACH_CHILD(child, scope) {
		int tag = dwarf_tag(child);
		bool is_scope = tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine;
		bool is_jump = dwarf_hasattr(child, DW_AT_call_tail_call) || dwarf_hasattr(child, DW_AT_GNU_tail_call);
		if ((is_scope || is_jump) && search->visits++ > MAX_VISITS)
			return false;
		if ((is_scope && search_scope(search, child, bias, depth)) ||
		    (is_jump && search_jump(search, child, bias, depth)))
			return true;
	}
	return false;
}

static bool search_function(struct search *search, uint64_t address, size_t depth)
{
	if (is_callee(search, search->symbols.name_at(search->symbols.context, address)))
		return true;
	AUTO_FREE struct scopes *scopes = must(malloc(sizeof(*scopes)));
	return depth < MAX_JUMPS && scopes_find(image_module(search->image, address), address, scopes) &&
	       scopes->count > 0 && search_scope(search, scopes->items, scopes->bias, depth);
}

/*
 * A pointer to a callback has mostly been handed down the stack. One that lies there and leads to the callee is taken
 * for the one that was called, unless the callee's own address comes first. 0 if there is none.
 */
static uint64_t find_pointer(struct search *search, const struct raw_frame *caller)
{
	const struct image *image = search->image;
	for (uint64_t at = 0; at < POINTER_REACH_BYTES; at += image->head->word_bytes) {
		uint64_t word = image_word(image, caller->stack_pointer + at);
		if (!image_is_code(image, word) || symbols_function_start(image, word) != word)
			continue;
		if (search_function(search, word, 0))
			return word;
	}
	return 0;
}

/* Where the function starts that was called, also through a stub of the loader's. 0 if that is not known. */
static uint64_t find_called(struct search *search, const struct raw_frame *caller)
{
	uint64_t target = call_before(search->image, caller->pc);
	if (target == UNKNOWN && !module_is_runtime(path_of(search, caller->pc)))
		return find_pointer(search, caller);
	if (target == UNKNOWN || target == 0 || symbols_function_start(search->image, target) == target)
		return known_or(target, 0);
	return find_by_name(search, caller->pc, stub_import(search->image, target));
}

static void add_jump(const struct image *image, uint64_t address, struct frames *frames)
{
	size_t first = frames->count;
	symbols_add_frames(image, address, frames);
	FOREACH_N(frame, frames->items + first, frames->count - first) {
		frame->address = address;
		frame->is_tail_call = true;
	}
}

static struct frames frames_of_way(const struct search *search)
{
	struct frames frames = { 0 };
	for (size_t i = search->count; i-- > 0;)
		add_jump(search->image, search->jumps[i], &frames);
	return frames;
}

/* Nothing shows which of two ways was taken, so only the outer frames that they have in common are added. */
static void add_common_frames(const struct search *first, const struct search *second, struct frames *frames)
{
	AUTO(frames_free) struct frames one = frames_of_way(first), other = frames_of_way(second);
	size_t start = one.count;
	for (size_t i = other.count; start > 0 && i > 0; start--, i--) {
		if (!streq(one.items[start - 1].function, other.items[i - 1].function))
			break;
		if (one.items[start - 1].line != other.items[i - 1].line)
			one.items[start - 1].line = 0;
	}
	FOREACH_N(frame, one.items + start, one.count - start)
		*APPEND(frames->items, frames->count) = *frame;
	one.count = start;
}

void tail_calls_add(const struct image *image, const struct raw_frame *caller, struct frames *frames)
{
	struct search search = { .image = image, .symbols = symbols_of((struct image *)image) };
	uint64_t callee_code = caller[-1].pc - !caller[-1].is_exact;
	AUTO_FREE char *callee = symbols_demangle(search.symbols.name_at(search.symbols.context, callee_code));
	AUTO_FREE char *name = search.callee = name_make_plain(callee ?: "");
	if (!*name)
		return;
	uint64_t called = find_called(&search, caller);
	if (called == 0)
		return;
	search.count = search.visits = 0;

	struct search second = search;
	second.wants_second_way = true;
	if (search_function(&search, called, 0)) {
		bool has_second_way = search.count > 0 && search_function(&second, called, 0);
		add_common_frames(&search, has_second_way ? &second : &search, frames);
		return;
	}

	/* It has jumped through a pointer, or there is no debug information. Then only the function is known. */
	AUTO(frames_free) struct frames at_start = { 0 };
	add_jump(image, called, &at_start);
	if (!module_is_runtime(at_start.items->module)) {
		at_start.items[--at_start.count].line = 0;
		*APPEND(frames->items, frames->count) = at_start.items[at_start.count];
	}
}
