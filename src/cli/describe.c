/* The facts of a crash in words. */
#include "cli/describe.h"

#include <signal.h>

#include "answer/bug_memory.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/await.h"
#include "cli/elsewhere.h"
#include "cli/select.h"

#define MAX_NAME_BYTES 36

struct record *describe_select(const struct command *command, struct history *ret)
{
	const char *selector = crash_selector(command);
	if (is_elsewhere(selector))
		return elsewhere_read_record(command, selector);

	struct record *record = crash_select(command, selector);
	if (record)
		complete_answer(command, record);
	if (record && ret)
		*ret = bug_history(&command->store, record);
	return record;
}

char *describe_bug(const struct record *record, const struct history *history)
{
	static const char *const words[] = {
		[NOVELTY_NEW] = "new", [NOVELTY_REGRESSED] = "regressed", [NOVELTY_REPEAT] = "a repeat"
	};

	AUTO_FREE char *state = history_describe_state(history);
	if (words[record->novelty] && state)
		return text_format("%s; %s", words[record->novelty], state);
	return text_copy_or_null(words[record->novelty] ?: state);
}

char *describe_crashed(const struct record *record)
{
	AUTO_FREE char *service = record_service(record);
	char *what = text_copy(program_name(record_program(record)));
	if (!*what)
		text_replace(&what, service);
	else if (!streq(service, what))
		text_append(&what, " of %s", service);
	return what;
}

bool awaits_trace(const struct record *record)
{
	return !record->signature && !record->location && crash_has_data(record) &&
	       task_is_open(record, &record->steps.trace) && record->steps.announce.state == TASK_NEW;
}

char *describe_place(const struct record *record)
{
	if (awaits_trace(record))
		return text_copy("(not traced yet)");
	const char *place = record->location;
	if (!place && record->frames.count > 0)
		place = record->frames.items[0];
	if (!place)
		return text_copy("");

	/* The end of a long name says most. It is not cut inside a character. */
	const char *end = strstr(place, " at ") ?: place + strlen(place), *start = place, *gap = "";
	if (end - place > MAX_NAME_BYTES) {
		gap = "...";
		start = end - (MAX_NAME_BYTES - strlen(gap));
		while ((*start & 0xc0) == 0x80)
			start++;
	}
	if (!*end)
		return text_format("%s%s", gap, start);
	return text_format("%s%.*s at %.*s", gap, (int)(end - start), start, MAX_NAME_BYTES,
	                   path_basename(end + strlen(" at ")));
}

static const char *signal_cause(uint64_t number, int64_t code)
{
	static const struct {
		unsigned number;
		int code;
		const char *text;
	} causes[] = {
		{ SIGSEGV, SEGV_MAPERR, "address not mapped" },
		{ SIGSEGV, SEGV_ACCERR, "access not permitted" },
		{ SIGBUS, BUS_ADRALN, "misaligned address" },
		{ SIGBUS, BUS_ADRERR, "nothing behind the address" },
		{ SIGBUS, BUS_MCEERR_AR, "hardware memory error" },
		{ SIGFPE, FPE_INTDIV, "integer division by zero" },
		{ 0, SI_USER, "sent by kill" },
		{ 0, SI_TKILL, "sent to the thread, as by abort" },
		{ 0, SI_KERNEL, "sent by the kernel" },
	};

	FOREACH(cause, causes)
		if (cause->code == code && (cause->number == 0 || cause->number == number))
			return cause->text;
	return NULL;
}

struct label describe_end(const struct record *record)
{
	if (record->kind == KIND_SNAPSHOT)
		return (struct label){ "snapshot" };
	if (record->kind == KIND_OOM)
		return (struct label){ "oom" };
	if (known_or(record->signal, 0) == 0)
		return (struct label){ "" };
	return signal_label(record->signal);
}

char *describe_signal(const struct record *record)
{
	if (record->kind == KIND_SNAPSHOT)
		return NULL;
	char *text = text_copy(signal_label(record->signal).text);
	const char *cause = signal_cause(record->signal, record->signal_code);
	if (cause)
		text_append(&text, " (%s)", cause);
	else if (record->signal_code != NO_SIGNAL_CODE)
		text_append(&text, " (code %" PRId64 ")", record->signal_code);
	if (record->original_signal != UNKNOWN)
		text_append(&text, ", after %s", signal_label(record->original_signal).text);
	else if (record->fault_address != UNKNOWN && record->signal_code <= 0)
		text_append(&text, ", after a fault");
	if (record->fault_address != UNKNOWN)
		text_append(&text, " at 0x%" PRIx64, record->fault_address);
	return text;
}

/* Older records have the build and the package only with the executable. */
static const struct binary *find_older_executable(const struct record *record)
{
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (!record->build_id && streq(binary->path, record->process.exe))
			return binary;
	return NULL;
}

char *describe_package(const struct record *record)
{
	const struct binary *exe = find_older_executable(record);
	const char *name = record->package, *version = record->version;
	if (exe) {
		name = name ?: exe->package.name;
		version = version ?: exe->package.version;
	}
	if (name && version)
		return text_format("%s %s", name, version);
	return text_copy_or_null(name ?: version);
}

char *describe_build_id(const struct record *record)
{
	const struct binary *exe = find_older_executable(record);
	if (exe)
		return text_copy_or_null(exe->build_id);
	return text_copy_or_null(record->build_id);
}

void describe_state(const struct record *record, void (*show)(const char *label, const char *text))
{
	const struct process_state *state = &record->state;
	AUTO_FREE char *text = NULL;
	if (state->uptime_usec != UNKNOWN)
		show("Uptime", duration_label(state->uptime_usec).text);
	if (state->threads != UNKNOWN) {
		text_set(&text, "%" PRIu64, state->threads);
		show("Threads", text);
	}
	if (state->rss_bytes != UNKNOWN) {
		text_set(&text, "%s resident", size_label(state->rss_bytes).text);
		if (state->memory_limit_bytes != UNKNOWN)
			text_append(&text, ", with a limit of %s%s", size_label(state->memory_limit_bytes).text,
			            record->kind == KIND_OOM ? "" : " for its cgroup");
		show("Memory", text);
	}
	if (state->open_files != UNKNOWN) {
		text_set(&text, "%" PRIu64, state->open_files);
		if (state->open_files_limit != UNKNOWN)
			text_append(&text, " of %" PRIu64, state->open_files_limit);
		show("Open files", text);
	}
}
