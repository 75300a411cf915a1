/* .NET: an exception that nothing caught, or a call of FailFast. The runtime lists the frames behind its message. */
#include "runtime/reports.h"

/* "   at Shop.Pay(Int32 cents) in /src/Shop.cs:line 12". An inner exception's frames come first. */
static struct frames read_frames(char *lines)
{
	struct frames frames = { 0 };
	for (char *line; (line = strsep(&lines, "\n")) && frames.count < STACK_MAX_FRAMES;) {
		const char *function = text_after(line, "   at "), *file = strstr(line, ") in "),
			   *number = strstr(line, ":line ");
		if (!function && frames.count > 0)
			break;
		if (!function)
			continue;
		struct stack_frame *frame = APPEND(frames.items, frames.count);
		frame->function = must(strndup(function, strcspn(function, "(")));
		if (file && number > file) {
			file += strlen(") in ");
			frame->file = must(strndup(file, number - file));
			frame->line = strtoull(number + strlen(":line "), NULL, 10);
		}
	}
	return frames;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	static const struct {
		struct report_form form;
		const char *cause;
	} endings[] = {
		{ { .mark = "Unhandled exception. ", .pattern = "Unhandled exception\\. (.+)" },
		  "A .NET exception was not caught." },
		{ { .mark = "Process terminated.", .pattern = "Process terminated\\. ?(.*)" },
		  "The program called FailFast." },
		{ { .mark = "Fatal error.", .pattern = "Fatal error\\. ?(.*)" }, "A fatal error of .NET." },
	};

	if (!scene_is_abort(scene) || !scene_has_module(scene, "libcoreclr"))
		return;
	FOREACH(ending, endings) {
		AUTO(report_free) struct report report = report_find(scene, &ending->form);
		if (!report.message)
			continue;
		*ret = (struct explanation){ .message = TAKE(report.message, NULL),
			                     .cause = ending->cause,
			                     .language = LANGUAGE_DOTNET,
			                     .frames = read_frames(report.rest) };
		return;
	}
}

const struct runtime runtime_dotnet = { .explain = explain };
