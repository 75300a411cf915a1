/* Sanitizers, libraries, interpreters and servers that say in one line why they abort. */
#include <signal.h>

#include "runtime/reports.h"

#define MAX_REPORT_LINES 64

struct verdict {
	/* Words between blanks. The report was made if one is part of the name of a frame's function. */
	const char *reporters;
	/* Without symbols, it may have been made if one of these is part of the name of a frame's binary. */
	const char *modules;
	struct report_form form;
	const char *cause;
};

static const struct verdict verdicts[] = {
	{
		.reporters = "__ubsan_handle",
		.form = { .mark = ": runtime error: ",
	                  .pattern = ":[0-9]+: runtime error: (.*)",
	                  .starts_with_place = true },
		.cause = "A sanitizer found undefined behaviour.",
	},
	{
		.reporters = "__tsan::OutputReport",
		.modules = "libtsan",
		.form = { .mark = "ThreadSanitizer: ",
	                  .pattern = "WARNING: (.*) \\(pid=",
	                  .before_id = "(pid=",
	                  .after_id = ")" },
		.cause = "A sanitizer found an error.",
	},
	{
		.reporters = "__sanitizer::Die __asan_report",
		.modules = "libasan libhwasan liblsan libtsan libubsan libclang_rt",
		.form = { .mark = "Sanitizer: ",
	                  .pattern = "==[0-9]+== ?(ERROR|WARNING): ([A-Za-z]+Sanitizer: .*)",
	                  .before_id = "==",
	                  .after_id = "==" },
		.cause = "A sanitizer found an error.",
	},
	{
		.reporters = "g_assertion_message",
		.form = { .mark = "ERROR:",
	                  .pattern = "ERROR:(.*:[0-9]+:.*)",
	                  .library = "libglib",
	                  .variable = "__glib_assert_msg" },
		.cause = "An assertion failed.",
	},
	{
		.reporters = "g_log",
		.form = { .mark = " **: ", .pattern = " \\*\\*: [0-9:.]* ?(.*)", .before_id = ":", .after_id = "): " },
		.cause = "A fatal error was logged through GLib.",
	},
	{
		.reporters = "google::LogMessage log_internal::LogMessage",
		.form = { .mark = "] ",
	                  .pattern = "F[0-9]{4,8} [0-9:.]+ +[0-9]+ [^ ]+:[0-9]+\\] (.*)",
	                  .before_id = " ",
	                  .after_id = " " },
		.cause = "A check failed, or a fatal error was logged.",
	},
	{
		.reporters = "RawLog",
		.form = { .mark = "RAW: ", .pattern = "[0-9]\\] RAW: (.*)" },
		.cause = "A check failed, or a fatal error was logged.",
	},
	{
		.reporters = "rb_bug rb_assert_failure",
		.modules = "libruby",
		.form = { .mark = "[BUG] ", .pattern = "\\[BUG\\] (.*)" },
		.cause = "Ruby found a bug in itself or in an extension.",
	},
	{
		.reporters = "errfinish",
		.form = { .mark = "PANIC:  ", .pattern = "PANIC:  (.*)", .before_id = "[", .after_id = "]" },
		.cause = "PostgreSQL panicked.",
	},
	{
		.reporters = "ExceptionalCondition",
		.form = { .mark = "TRAP: ", .pattern = "TRAP: (.*)", .before_id = "PID: ", .after_id = "" },
		.cause = "An assertion failed.",
	},
};

static bool has_any(const struct scene *scene, const char *list, bool (*has)(const struct scene *, const char *))
{
	AUTO_FREE char *words = text_copy_or_null(list);
	for (char *rest = words, *word; (word = strsep(&rest, " "));)
		if (has(scene, word))
			return true;
	return false;
}

/* A sanitizer goes on with its own registers, which say nothing to a person. */
static void cut_registers(char *message)
{
	char *registers = strstr(message, " at pc 0x") ?: strstr(message, " (pc 0x");
	if (registers)
		*registers = '\0';
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	if (!scene_is_abort(scene) && !scene->was_caught)
		return;
	FOREACH(verdict, verdicts) {
		bool is_sure = has_any(scene, verdict->reporters, scene_has_frame);
		if (!is_sure && !has_any(scene, verdict->modules, scene_has_module))
			continue;
		AUTO(report_free) struct report report = report_find(scene, &verdict->form);
		if (!is_sure && !report.message)
			continue;

		ret->message = TAKE(report.message, NULL);
		if (ret->message)
			cut_registers(ret->message);
		/* For a signal that was caught and then reported, that signal tells more. */
		if (!scene->was_caught)
			ret->cause = verdict->cause;
		return;
	}
}

const struct runtime runtime_verdicts = { .explain = explain };

static bool has_word(const char *line, const char *list)
{
	AUTO_FREE char *words = text_copy(list);
	for (char *rest = words, *word; (word = strsep(&rest, ","));)
		if (strcasestr(line, word))
			return true;
	return false;
}

/*
 * Any other program. Its last line is taken for its verdict if it speaks of trouble. A report may go on with a trace,
 * so an earlier line counts too, if it speaks of death and has the thread's ID or is still at its hand.
 */
static void explain_by_last_line(const struct scene *scene, struct explanation *ret)
{
	struct scene strict = *scene;
	strict.output_is_own = false;
	AUTO_FREE char *own_id = text_format("thread %" PRIu64 " ", scene->tid);
	bool is_last = true;
	const char *line = NULL;
	for (int i = 0; scene->is_own_abort && i < MAX_REPORT_LINES && (line = scene_previous_line(scene, line)); i++) {
		AUTO_FREE char *text = text_copy_line(line);
		if (!strstr(text, own_id) && !scene_has_printed(is_last ? scene : &strict, text))
			continue;
		if (has_word(text, "fatal,panic,corrupt,assert,abort,check failed") ||
		    (is_last && has_word(text, "error,invalid,bug") && scene_has_printed(&strict, text))) {
			ret->message = TAKE(text, NULL);
			return;
		}
		is_last = false;
	}
}

const struct runtime runtime_last_line = { .explain = explain_by_last_line };
