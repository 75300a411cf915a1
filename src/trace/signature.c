/* The signature: the signal, and the top frames below whatever only reported the bug. */
#include "trace/signature.h"

#define SIGNATURE_FRAMES 5
#define REPORTING_DEPTH 16
#define RECURSION_REPEATS 4

static bool only_reports(const char *function)
{
	static const char *const names[] = {
		"abort",
		"raise",
		"gsignal",
		"kill",
		"pthread_kill",
		"tgkill",
		"assert_fail",
		"assert_fail_base",
		"assert_perror_fail",
		"libc_message",
		"libc_fatal",
		"malloc_printerr",
		"fortify_fail",
		"stack_chk_fail",
		"chk_fail",
		"cxa_throw",
		"cxa_rethrow",
		"cxa_call_terminate",
		"std::terminate",
		"rust_panic",
		"g_assertion_message",
		"g_assertion_message_expr",
	};

	function += strspn(function, "_");
	function = text_after(function, "GI_") ?: function;
	function += strspn(function, "_");
	FOREACH(name, names) {
		const char *rest = text_after(function, *name);
		if (rest && (!*rest || *rest == '(' || *rest == '.'))
			return true;
	}
	return false;
}

/* Without the compiler's clone suffixes, which change from build to build. */
static void add_name(struct text_list *names, const struct frame_name *frame)
{
	static const char *const suffixes[] = {
		" [clone", ".cold", ".isra", ".part", ".constprop", ".lto_priv", ".llvm"
	};

	if (!frame->function) {
		text_list_add(names, "%s+0x%" PRIx64, frame->module, frame->module_offset);
		return;
	}
	size_t length = strlen(frame->function);
	FOREACH(suffix, suffixes) {
		const char *found = strstr(frame->function, *suffix);
		if (found)
			length = MIN(length, (size_t)(found - frame->function));
	}
	text_list_add(names, "%.*s", (int)length, frame->function);
}

static size_t first_of_bug(const struct frame_name *frames, size_t count)
{
	size_t first = 0;
	for (size_t i = 0; i < count; i++) {
		if (frames[i].interrupted)
			first = i;
		if (i < first + REPORTING_DEPTH && i + 1 < count && frames[i].function &&
		    only_reports(frames[i].function))
			first = i + 1;
	}
	return first;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A runaway recursion may overflow at any point of its cycle, so it is known by the set of its functions. */
static void add_recursion(struct text_list *names, const struct text_list *all)
{
	char *sorted[TRACE_MAX_FRAMES];
	for (size_t i = 0; i < all->count; i++)
		sorted[i] = all->items[i];
	qsort(sorted, all->count, sizeof(char *), compare_names);

	for (size_t start = 0, end = 0; start < all->count; start = end) {
		while (end < all->count && streq(sorted[start], sorted[end]))
			end++;
		if (end - start >= RECURSION_REPEATS)
			text_list_add(names, "%s", sorted[start]);
	}
}

void signature_frames(const struct frame_name *frames, size_t count, bool overflowed, struct text_list *ret)
{
	AUTO(text_list_free) struct text_list all = { 0 };
	for (size_t i = first_of_bug(frames, count); i < count; i++)
		if (frames[i].function || frames[i].module)
			add_name(&all, &frames[i]);

	*ret = (struct text_list){ 0 };
	if (count == TRACE_MAX_FRAMES && overflowed)
		add_recursion(ret, &all);
	if (ret->count > 0)
		return;
	FOREACH_N(name, all.items, MIN(all.count, (size_t)SIGNATURE_FRAMES))
		text_list_add(ret, "%s", *name);
}

char *signature_make(uint64_t signal_number, char *const *names, size_t count)
{
	AUTO_FREE char *text = text_format("%" PRIu64, signal_number);
	FOREACH_N(name, names, count)
		text_append(&text, "\n%s", *name);
	return text_format("%016" PRIx64, hash_text(text));
}
