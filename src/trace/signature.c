/* The signature: the signal, and the top frames below whatever only reported the bug. */
#include "trace/signature.h"

#include "base/text.h"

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
static json_t *frame_key(const struct frame_name *frame)
{
	if (!frame->function)
		return json_sprintf("%s+0x%" PRIx64, frame->module, frame->module_offset);

	static const char *const suffixes[] = {
		" [clone", ".cold", ".isra", ".part", ".constprop", ".lto_priv", ".llvm"
	};
	size_t length = strlen(frame->function);
	FOREACH(suffix, suffixes) {
		const char *found = strstr(frame->function, *suffix);
		length = found ? MIN(length, (size_t)(found - frame->function)) : length;
	}
	return json_stringn(frame->function, length);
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

static int compare_keys(const void *a, const void *b)
{
	return strcmp(json_string_value(*(json_t *const *)a), json_string_value(*(json_t *const *)b));
}

/* A runaway recursion may overflow at any point of its cycle, so it is known by the set of its functions. */
static void add_recursion(json_t *names, const json_t *keys)
{
	json_t *sorted[TRACE_MAX_FRAMES];
	size_t count = json_array_size(keys);
	for (size_t i = 0; i < count; i++)
		sorted[i] = json_array_get(keys, i);
	qsort(sorted, count, sizeof(json_t *), compare_keys);

	for (size_t start = 0, end = 0; start < count; start = end) {
		while (end < count && json_equal(sorted[start], sorted[end]))
			end++;
		if (end - start >= RECURSION_REPEATS)
			json_array_append(names, sorted[start]);
	}
}

json_t *signature_frames(const struct frame_name *frames, size_t count, bool overflowed)
{
	AUTO_JSON json_t *keys = json_array();
	size_t first = first_of_bug(frames, count);
	for (size_t i = first; i < count; i++)
		if (frames[i].function || frames[i].module)
			json_array_append_new(keys, frame_key(&frames[i]));

	json_t *names = json_array();
	if (count == TRACE_MAX_FRAMES && overflowed)
		add_recursion(names, keys);
	if (json_array_size(names) == 0)
		for (size_t i = 0; i < MIN(SIGNATURE_FRAMES, json_array_size(keys)); i++)
			json_array_append(names, json_array_get(keys, i));
	return names;
}

char *signature_make(uint64_t signal_number, const json_t *names)
{
	AUTO_FREE char *text = text_format("%" PRIu64, signal_number);
	size_t i;
	json_t *name;
	json_array_foreach(names, i, name)
		text_append(&text, "\n%s", json_string_value(name) ?: "");
	return text_format("%016" PRIx64, hash_bytes(HASH_START, text, strlen(text)));
}
