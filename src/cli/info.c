/* corecatch info. */
#include <signal.h>
#include <stdarg.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/select.h"
#include "cli/terminal.h"

#define LABEL_WIDTH 11

static PRINTF(2) void row(const char *label, const char *format, ...)
{
	char text[8192];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!*text)
		return;
	printf("%s%*s:%s ", colour(BOLD), LABEL_WIDTH, label, colour(PLAIN));
	print_wrapped(LABEL_WIDTH + 2, text);
}

static void field_row(const char *label, const json_t *record, const char *key)
{
	row(label, "%s", object_text(record, key));
}

static const char *signal_cause(uint64_t number, json_int_t code)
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

static void print_signal(const json_t *record)
{
	uint64_t number = object_number(record, "signal", UNKNOWN);
	const json_t *code = json_object_get(record, "signal_code");
	const char *cause = code ? signal_cause(number, json_integer_value(code)) : NULL;

	AUTO_FREE char *text = text_copy(signal_label(number).text);
	if (cause)
		text_append(&text, " (%s)", cause);
	else if (code)
		text_append(&text, " (code %lld)", json_integer_value(code));
	if (*object_text(record, "fault_address"))
		text_append(&text, " at %s", object_text(record, "fault_address"));
	row("Signal", "%s", text);
}

static void print_process(const json_t *record)
{
	AUTO_FREE char *pid =
		text_format("%s[%" PRIu64 "]", object_text(record, "comm"), object_number(record, "pid", 0));
	if (object_number(record, "inner_pid", 0))
		text_append(&pid, ", PID %" PRIu64 " in its namespace", object_number(record, "inner_pid", 0));
	if (*object_text(record, "thread"))
		text_append(&pid, ", in thread %s", object_text(record, "thread"));

	field_row("ID", record, "id");
	row("Time", "%s (%s ago)", time_label_local(record_time(record)).text, age_label(record_time(record)).text);
	row("Process", "%s", pid);
	print_signal(record);
	row("User", "%s", account_user_label(object_number(record, "uid", UNKNOWN)).text);
	field_row("Executable", record, "exe");
	field_row("Command", record, "cmdline");
	field_row("Unit", record, "unit");
	field_row("User unit", record, "user_unit");
	if (*object_text(record, "pod_uid"))
		row("Pod", "%s/%s (%s)", object_text(record, "namespace"), object_text(record, "pod"),
		    object_text(record, "pod_uid"));
	if (*object_text(record, "container_id"))
		row("Container", "%s%s%.12s (%s)", object_text(record, "container"),
		    *object_text(record, "container") ? " " : "", object_text(record, "container_id"),
		    object_text(record, "runtime"));
	field_row("Host", record, "hostname");
}

static void print_capture(const json_t *record)
{
	row("Outcome", "%s%s", object_text(record, "outcome"), object_flag(record, "pinned") ? ", pinned" : "");
	field_row("Reason", record, "reason");
	field_row("Rule", record, "rule");
	field_row("Core", record, "core");
	if (*object_text(record, "core"))
		row("Size", "%s on disk, of %s", size_label(object_number(record, "disk_bytes", 0)).text,
		    size_label(object_number(record, "core_bytes", 0)).text);
	field_row("Stacks", record, "stacks");

	const char *method = object_text(record, "method");
	if (object_number(record, "hold_usec", UNKNOWN) != UNKNOWN)
		row("Held", "%s%s%s%s", duration_label(object_number(record, "hold_usec", 0)).text,
		    *method ? ", method " : "", method,
		    object_flag(record, "released_early") ? ", released early" : "");
	field_row("Not direct", record, "not_direct");
	field_row("Not early", record, "not_early");
	field_row("Signature", record, "signature");
}

static void print_binaries(const json_t *record)
{
	size_t i;
	json_t *entry;
	json_array_foreach(json_object_get(record, "binaries"), i, entry) {
		const json_t *package = json_object_get(entry, "package");
		if (streq(object_text(entry, "path"), object_text(record, "exe"))) {
			field_row("Build ID", entry, "build_id");
			if (package)
				row("Package", "%s %s", object_text(package, "name"), object_text(package, "version"));
		}
		if (*object_text(entry, "error"))
			row("Not kept", "%s: %s", object_text(entry, "path"), object_text(entry, "error"));
	}
}

static void print_state(const char *label, const char *name, const json_t *state)
{
	AUTO_FREE char *text = text_format("%s%s%s", name, *name ? ": " : "", object_text(state, "state"));
	uint64_t attempts = object_number(state, "attempts", 0), next_usec = object_number(state, "next_usec", 0);
	if (*object_text(state, "address"))
		text_append(&text, ", at %s", object_text(state, "address"));
	if (*object_text(state, "error"))
		text_append(&text, " after %" PRIu64 " attempt%s: %s", attempts, attempts == 1 ? "" : "s",
		            object_text(state, "error"));
	if (next_usec > clock_realtime())
		text_append(&text, " Next try at %s.", time_label_local(next_usec).text);
	row(label, "%s", text);
}

static void print_work(const json_t *record)
{
	const char *name;
	json_t *state;
	json_object_foreach(json_object_get(record, "steps"), name, state)
		if (*object_text(state, "error"))
			print_state("Step", name, state);
	json_object_foreach(json_object_get(record, "hooks"), name, state)
		print_state("Hook", name, state);
	if (json_object_get(record, "upload"))
		print_state("Upload", "", json_object_get(record, "upload"));
}

int verb_info(struct command *command)
{
	AUTO_JSON json_t *record = crash_select(command, crash_selector(command));
	if (!record)
		return EXIT_FAILURE;

	AUTO_JSON json_t *shown = record_present(&command->store, record);
	if (command->values[OPTION_JSON]) {
		object_print(shown, stdout);
		return 0;
	}

	print_process(shown);
	print_capture(shown);
	print_binaries(shown);
	print_work(shown);

	AUTO_FREE char *trace = text_printable_lines(object_text(record, "trace"));
	if (*trace)
		printf("\n%s", trace);
	else if (record_has_data(record) && !json_object_get(record, "steps"))
		row("Trace", "none yet; corecatchd makes it");
	return 0;
}
