/* C++: the type and the text of an exception that nothing caught. libstdc++ and libc++abi lay out types alike. */
#include "runtime/demangle.h"
#include <signal.h>

#include "elfcore/clues.h"
#include "runtime/printed.h"

#define MAX_TYPE_NAME_BYTES 400
#define MAX_TYPES_VISITED 32
#define MAX_BASES 8U
#define BASE_IS_VIRTUAL 1
#define TERMINATE_REPORT "terminate called after throwing an instance of '"

/* Mangled, or NULL. A star before it says that the type is local to its file. */
static char *read_type_name(const struct scene *scene, uint64_t type)
{
	AUTO_FREE char *name =
		source_text(scene->memory, source_word(scene->memory, type + WORD_BYTES), MAX_TYPE_NAME_BYTES);
	if (is_empty(name))
		return NULL;
	return text_copy(text_after(name, "*") ?: name);
}

/* Where the object's runtime_error or logic_error lies in it, or UNKNOWN if it has neither as a base. */
static uint64_t find_error_base(const struct scene *scene, uint64_t type, unsigned *visited)
{
	AUTO_FREE char *name = read_type_name(scene, type);
	if (!name || ++*visited > MAX_TYPES_VISITED)
		return UNKNOWN;
	if (streq(name, "St13runtime_error") || streq(name, "St11logic_error"))
		return 0;

	/* The type's own class says whether one base follows, or a count and a list of bases with their offsets. */
	const char *kind = scene->symbols.name_at(scene->symbols.context, source_word(scene->memory, type)) ?: "";
	uint64_t third_word = source_word(scene->memory, type + 2 * WORD_BYTES);
	if (strstr(kind, "__si_class_type_info"))
		return find_error_base(scene, third_word, visited);

	for (uint64_t i = 0; strstr(kind, "__vmi_class_type_info") && i < MIN(third_word >> 32, MAX_BASES); i++) {
		uint64_t base = type + (3 + 2 * i) * WORD_BYTES, flags = source_word(scene->memory, base + WORD_BYTES);
		uint64_t offset = find_error_base(scene, source_word(scene->memory, base), visited);
		if (offset != UNKNOWN && !(flags & BASE_IS_VIRTUAL))
			return offset + (flags >> 8);
	}
	return UNKNOWN;
}

/* libstdc++ prints what() of any exception before it aborts. The object leads to that text, or holds it. */
static char *find_printed_text(const struct scene *scene, const char *type)
{
	scene_widen_evidence(scene);
	AUTO_FREE char *report = text_format(TERMINATE_REPORT "%s'\n  what():  ", type);
	return scene_printed_line(scene, report);
}

/* Some libraries keep their text in a member of one of those types, as nlohmann's JSON does. */
static uint64_t find_error_member(const struct scene *scene, uint64_t object)
{
	for (uint64_t offset = WORD_BYTES; offset < 3 * WORD_BYTES; offset += WORD_BYTES) {
		const char *table =
			scene->symbols.name_at(scene->symbols.context, source_word(scene->memory, object + offset));
		if (text_after(table ?: "", "_ZTVSt13runtime_error") || text_after(table ?: "", "_ZTVSt11logic_error"))
			return offset;
	}
	return UNKNOWN;
}

static char *describe_exception(const struct scene *scene, uint64_t object)
{
	uint64_t type = source_word(scene->memory, object - EXCEPTION_OBJECT_OFFSET + EXCEPTION_TYPE_OFFSET);
	AUTO_FREE char *mangled = read_type_name(scene, type);
	char *message = NULL;
	if (mangled)
		message = cplus_demangle_v3(mangled, DMGL_TYPES | DMGL_ANSI);
	if (!message)
		return NULL;

	AUTO_FREE char *text = NULL;
	uint64_t base = find_error_base(scene, type, &(unsigned){ 0 });
	if (base == UNKNOWN)
		base = find_error_member(scene, object);
	if (base != UNKNOWN)
		text = source_text(scene->memory, source_word(scene->memory, object + base + WORD_BYTES),
		                   MESSAGE_MAX_BYTES);
	else if (streq(mangled, "PKc"))
		text = source_text(scene->memory, source_word(scene->memory, object), MESSAGE_MAX_BYTES);
	if (!text)
		text = find_printed_text(scene, message);
	if (text)
		text_append(&message, ": %s", text);
	return message;
}

/*
 * A thread-local points to the current exception. On the stack there may be old ones, so that counts only in a
 * throw.
 */
static uint64_t find_exception(const struct scene *scene)
{
	struct range stack = { scene->stack_pointer, add_or_max(scene->stack_pointer, EXCEPTION_REACH_BYTES) };
	struct found_exception found = exception_find(scene->memory, scene->thread_variables);
	if (!found.header && (scene_has_frame(scene, "__cxa_throw") || scene_has_frame(scene, "rethrow")))
		found = exception_find(scene->memory, stack);
	return found.object;
}

/* For a program without symbols, or of 32 bits. The type's name was put together on the stack before it was printed. */
static char *find_printed_exception(const struct scene *scene)
{
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		const char *name = text_after(line, TERMINATE_REPORT) ?: "";
		AUTO_FREE char *message = must(strndup(name, strcspn(name, "'\n")));
		if (!scene_has_printed(scene, message))
			continue;
		AUTO_FREE char *text = find_printed_text(scene, message);
		if (text)
			text_append(&message, ": %s", text);
		return TAKE(message, NULL);
	}
	return NULL;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	if (scene->signal != SIGABRT)
		return;

	/* std::terminate() jumps to its handler, and so may have no frame of its own. */
	bool terminates = scene_has_frame(scene, "terminate") || scene_has_frame(scene, "__cxa_throw") ||
	                  scene_has_frame(scene, "__cxa_rethrow") || scene_has_frame(scene, "__gxx_personality");
	uint64_t object = 0;
	if (terminates && scene->is_64_bit)
		object = find_exception(scene);
	if (object)
		ret->message = describe_exception(scene, object);
	if (!ret->message)
		ret->message = find_printed_exception(scene);

	if (ret->message) {
		const char *end = strstr(ret->message, ": ") ?: strchr(ret->message, '\0');
		ret->kind = must(strndup(ret->message, end - ret->message));
		ret->cause = "A C++ exception was not caught.";
	} else if (scene_has_frame(scene, "__cxa_pure_virtual")) {
		ret->cause = "A pure virtual C++ function was called.";
	} else if (scene_has_frame(scene, "std::terminate")) {
		ret->cause = "std::terminate was called.";
	}
}

const struct runtime runtime_cxx = { .explain = explain };
