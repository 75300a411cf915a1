/* Parses the command line, and prints the help. Wrong usage gets one line that names the mistake. */
#include <getopt.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/times.h"
#include "cli/debuggers.h"
#include "cli/select.h"
#include "cli/terminal.h"

#define COMMON_OPTIONS \
	(OPTION_BIT(OPTION_CONFIG) | OPTION_BIT(OPTION_NO_PAGER) | OPTION_BIT(OPTION_HELP) | OPTION_BIT(OPTION_VERSION))
#define FIRST_CODE 256

static const struct option_info {
	const char *name;
	char letter;
	const char *value, *help;
	bool is_filter;
	enum match_kind kind;
} option_table[] = {
	[OPTION_CONFIG] = { .name = "config", .value = "FILE", .help = "Read this config file" },
	[OPTION_HELP] = { .name = "help", .letter = 'h', .help = "Show this help" },
	[OPTION_VERSION] = { .name = "version", .help = "Show the version" },
	[OPTION_JSON] = { .name = "json", .help = "Print JSON" },
	[OPTION_ALL] = { .name = "all", .letter = 'a', .help = "Show every crash, or all about one" },
	[OPTION_LINES] = { .name = "lines", .letter = 'n', .value = "N", .help = "Show N rows" },
	[OPTION_FOLLOW] = { .name = "follow", .letter = 'f', .help = "Go on to show new crashes as they come" },
	[OPTION_PROGRAM] = { .name = "program",
	                     .value = "GLOB",
	                     .help = "Only this program, by name or path",
	                     .is_filter = true,
	                     .kind = MATCH_PROGRAM_OR_EXE },
	[OPTION_SERVICE] = { .name = "service",
	                     .value = "GLOB",
	                     .help = "Only this service",
	                     .is_filter = true,
	                     .kind = MATCH_SERVICE },
	[OPTION_COMMAND] = { .name = "command",
	                     .value = "GLOB",
	                     .help = "Only this command line",
	                     .is_filter = true,
	                     .kind = MATCH_COMMAND },
	[OPTION_PID] = { .name = "pid",
	                 .value = "PID",
	                 .help = "Only this PID, on the host or in a container",
	                 .is_filter = true,
	                 .kind = MATCH_PID },
	[OPTION_UNIT] = { .name = "unit",
	                  .letter = 'u',
	                  .value = "GLOB",
	                  .help = "Only this systemd unit",
	                  .is_filter = true,
	                  .kind = MATCH_UNIT },
	[OPTION_USER] = { .name = "user",
	                  .value = "USER",
	                  .help = "Only this user, by name or number",
	                  .is_filter = true,
	                  .kind = MATCH_USER },
	[OPTION_SIGNAL] = { .name = "signal",
	                    .value = "SIGNAL",
	                    .help = "Only this signal, by name or number",
	                    .is_filter = true,
	                    .kind = MATCH_SIGNAL },
	[OPTION_OUTCOME] = { .name = "outcome",
	                     .value = "OUTCOME",
	                     .help = "Only complete, truncated, stacks, skipped, ...",
	                     .is_filter = true,
	                     .kind = MATCH_OUTCOME },
	[OPTION_SIGNATURE] = { .name = "signature",
	                       .value = "HEX",
	                       .help = "Only this bug, as \"top\" names it",
	                       .is_filter = true,
	                       .kind = MATCH_SIGNATURE },
	[OPTION_NAMESPACE] = { .name = "namespace",
	                       .value = "GLOB",
	                       .help = "Only this Kubernetes namespace",
	                       .is_filter = true,
	                       .kind = MATCH_NAMESPACE },
	[OPTION_POD] = { .name = "pod",
	                 .value = "GLOB",
	                 .help = "Only this pod, by name or UID",
	                 .is_filter = true,
	                 .kind = MATCH_POD },
	[OPTION_CONTAINER] = { .name = "container",
	                       .value = "GLOB",
	                       .help = "Only this container, by name or ID",
	                       .is_filter = true,
	                       .kind = MATCH_CONTAINER },
	[OPTION_SINCE] = { .name = "since",
	                   .letter = 'S',
	                   .value = "TIME",
	                   .help = "From then on: 2026-12-25 14:00, today, -2h, ..." },
	[OPTION_UNTIL] = { .name = "until", .letter = 'U', .value = "TIME", .help = "Up to then" },
	[OPTION_FLEET] = { .name = "fleet", .help = "Read what every node has uploaded to UploadTo" },
	[OPTION_NEW_SINCE] = { .name = "new-since",
	                       .value = "TIME",
	                       .help = "Only bugs that were not seen before then" },
	[OPTION_ARGUMENTS] = { .name = "arguments", .help = "Include the command line" },
	[OPTION_LAST_OUTPUT] = { .name = "last-output", .help = "Include the last output, if it is the process's own" },
	[OPTION_NO_PAGER] = { .name = "no-pager", .help = "Do not send long output through a pager" },
	[OPTION_NO_WAIT] = { .name = "no-wait", .help = "Show the record as it is stored now" },
	[OPTION_REDACT] = { .name = "redact", .help = "As --stacks, and without arguments and last output" },
	[OPTION_DEBUGGER] = { .name = "debugger", .value = "NAME", .help = "gdb, which is the default, lldb or dlv" },
	[OPTION_EXE] = { .name = "exe", .value = "FILE", .help = "The executable that crashed" },
	[OPTION_SYSROOT] = { .name = "sysroot", .value = "FOLDER", .help = "Find the binaries below this folder" },
	[OPTION_OUTPUT] = { .name = "output",
	                    .letter = 'o',
	                    .value = "FILE",
	                    .help = "Write to FILE, in place of stdout" },
	[OPTION_STACKS] = { .name = "stacks", .help = "Use the stacks core, which leaves out the heap" },
	[OPTION_FULL] = { .name = "full", .help = "Keep the whole core, with all its secrets" },
	[OPTION_TIMEOUT] = { .name = "timeout", .value = "TIME", .help = "After so long, show and end every process" },
	[OPTION_FAIL_ON_CRASH] = { .name = "fail-on-crash",
	                           .help = "Exit with 1 after a crash, even if the command succeeds" },
	[OPTION_DRY_RUN] = { .name = "dry-run", .help = "Only show what would go" },
	[OPTION_HANDLER] = { .name = "handler", .value = "PATH", .help = "Register this copy of corecatch-handler" },
	[OPTION_VERIFY] = { .name = "verify", .help = "Prove that a crash arrives, or else unregister" },
	[OPTION_SOCKET] = { .name = "socket", .help = "Act on the socket alone, whatever Intake is" },
};

int fail(int status, const char *format, ...)
{
	char message[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	log_line(LOG_ERR, "corecatch: %s", message);
	return status;
}

static bool is_outcome(const char *text)
{
	for (const char *const *name = &outcome_names[OUTCOME_CAPTURING]; *name; name++)
		if (streq(text, *name))
			return true;
	return false;
}

/* As for timeout(1), a bare number is seconds, and 0 is no limit. */
static bool parse_timeout(const char *text, uint64_t *ret_usec)
{
	AUTO_FREE char *in_seconds = text_format("%ss", text);
	enum quantity_status status = duration_parse(text, ret_usec);
	if (status == QUANTITY_NO_UNIT)
		status = duration_parse(in_seconds, ret_usec);
	if (*ret_usec == 0)
		*ret_usec = UNLIMITED;
	return status == QUANTITY_VALID;
}

/* NULL if the value is good; else what it should be. */
static const char *take_value(struct command *command, enum option_id id, const char *value)
{
	static const char a_time[] = "a time, such as \"2026-12-25 14:00\", yesterday or -2h";

	command->values[id] = value;
	if (option_table[id].is_filter)
		matches_add(&command->filters, option_table[id].kind, value);

	if (id == OPTION_LINES && !text_to_number(value, &command->lines))
		return "a number";
	if (id == OPTION_PID && !text_to_number(value, &(uint64_t){ 0 }))
		return "a number";
	if (id == OPTION_SIGNAL && !match_signal_is_valid(value))
		return "a signal, such as SEGV or 11";
	if (id == OPTION_OUTCOME && !is_outcome(value))
		return "complete, truncated, stacks, skipped, failed or capturing";
	if (id == OPTION_SINCE && time_parse(value, clock_realtime(), &command->since_usec) < 0)
		return a_time;
	if (id == OPTION_UNTIL && time_parse(value, clock_realtime(), &command->until_usec) < 0)
		return a_time;
	if (id == OPTION_NEW_SINCE && time_parse(value, clock_realtime(), &command->new_since_usec) < 0)
		return a_time;
	if (id == OPTION_TIMEOUT && !parse_timeout(value, &command->timeout_usec))
		return "a duration, such as 90s or 20min";
	if (id == OPTION_DEBUGGER && !debugger_is_known(value))
		return "gdb, lldb or dlv";
	if (option_table[id].value && !*value)
		return "a value";
	return NULL;
}

static int reject_option(int code, const char *word)
{
	if (code == ':')
		return fail(EXIT_USAGE, "%s needs a value", word);
	if (optopt >= FIRST_CODE)
		return fail(EXIT_USAGE, "--%s takes no value", option_table[optopt - FIRST_CODE].name);
	if (optopt)
		return fail(EXIT_USAGE, "unknown option -%c; see corecatch --help", optopt);

	AUTO_FREE char *name = must(strndup(word, strcspn(word, "=")));
	struct suggestion suggestion = { .word = name + strspn(name, "-") };
	FOREACH(info, option_table)
		suggestion_offer(&suggestion, info->name);
	if (suggestion.best)
		return fail(EXIT_USAGE, "unknown option %s; did you mean --%s?", name, suggestion.best);
	return fail(EXIT_USAGE, "unknown option %s; see corecatch --help", name);
}

static int parse_options(struct command *command, int argc, char **argv)
{
	struct option longs[OPTION_COUNT + 1] = { 0 };
	AUTO_FREE char *letters = text_copy("-:"); /* operands come in order, whatever POSIXLY_CORRECT says */
	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_info *info = &option_table[id];
		longs[id] = (struct option){ .name = info->name, .has_arg = no_argument, .val = FIRST_CODE + id };
		if (info->value)
			longs[id].has_arg = required_argument;
		if (info->letter)
			text_append(&letters, "%c", info->letter);
		if (info->letter && info->value)
			text_append(&letters, ":");
	}

	for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) >= 0;) {
		if (code == '?' || code == ':')
			return reject_option(code, argv[optind - 1]);
		/* The options that follow a command are its own, even without "--". */
		if (code == 1 && command->operand_count == 1 && streq(command->operands[0], "run")) {
			optind--;
			break;
		}
		if (code == 1)
			*APPEND(command->operands, command->operand_count) = optarg;
		for (int id = 0; id < OPTION_COUNT; id++) {
			if (code != FIRST_CODE + id && code != option_table[id].letter)
				continue;
			const char *wanted = take_value(command, id, optarg ?: "");
			if (wanted)
				return fail(EXIT_USAGE, "--%s takes %s, not \"%s\"", option_table[id].name, wanted,
				            optarg);
		}
	}
	command->passed_on = argv + optind;
	return 0;
}

/* Takes the first operand. */
static int parse_verb(struct command *command)
{
	const char *name = command->operands[0];
	memmove(command->operands, command->operands + 1, --command->operand_count * sizeof(char *));
	if (streq(name, "help")) {
		command->values[OPTION_HELP] = "";
		if (command->operand_count == 0)
			return 0;
		return parse_verb(command);
	}

	struct suggestion suggestion = { .word = name };
	for (const struct verb *verb = verbs; verb->name; verb++) {
		if (streq(name, verb->name))
			command->verb = verb;
		suggestion_offer(&suggestion, verb->name);
	}
	if (command->verb)
		return 0;
	if (streq(name, "gdb"))
		suggestion.best = "debug";
	if (suggestion.best)
		return fail(EXIT_USAGE, "unknown verb \"%s\"; did you mean \"%s\"?", name, suggestion.best);
	return fail(EXIT_USAGE, "unknown verb \"%s\"; see corecatch --help", name);
}

int command_parse(struct command *command, int argc, char **argv)
{
	*command = (struct command){ .until_usec = UNLIMITED, .timeout_usec = UNLIMITED, .store = STORE_NONE };
	int status = parse_options(command, argc, argv);
	if (status == 0 && command->operand_count > 0)
		status = parse_verb(command);
	if (status || command->values[OPTION_HELP] || command->values[OPTION_VERSION])
		return status;

	const struct verb *verb = command->verb;
	if (!verb)
		return fail(EXIT_USAGE, "a verb is missing, such as \"list\"; see corecatch --help");
	for (int id = 0; id < OPTION_COUNT; id++)
		if (command->values[id] && !((verb->options | COMMON_OPTIONS) & OPTION_BIT(id)))
			return fail(EXIT_USAGE, "%s has no option --%s; see corecatch %s --help", verb->name,
			            option_table[id].name, verb->name);

	while (verb->run != verb_debug && verb->run != verb_run && *command->passed_on)
		*APPEND(command->operands, command->operand_count) = *command->passed_on++;
	if (command->operand_count > verb->max_operands)
		return fail(EXIT_USAGE, "unexpected argument \"%s\"; see corecatch %s --help",
		            command->operands[verb->max_operands], verb->name);
	if (command->operand_count == 0 && verb->run == verb_import)
		return fail(EXIT_USAGE, "import needs a core, a bundle or a folder; see corecatch import --help");
	if (command->operand_count < verb->min_operands && !filters_are_given(command))
		return fail(EXIT_USAGE, "%s needs the ID of a crash; see corecatch list", verb->name);
	return 0;
}

static void print_options(uint64_t mask, bool writes_to_folder)
{
	static const struct option_info output_folder = {
		.name = "output", .letter = 'o', .value = "DIR", .help = "Leave a bundle for each answer in this folder"
	};

	puts("\nOptions:");
	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_info *info = &option_table[id];
		if (!(mask & OPTION_BIT(id)))
			continue;
		if (id == OPTION_OUTPUT && writes_to_folder)
			info = &output_folder;
		AUTO_FREE char *letter = text_copy(""), *form = text_format("--%s", info->name);
		if (info->letter)
			text_append(&letter, "-%c,", info->letter);
		if (info->value)
			text_append(&form, "=%s", info->value);
		printf("  %-3s %-18s %s\n", letter, form, info->help);
	}
}

static void print_what_a_crash_is(void)
{
	puts("\nA CRASH is an ID or its start. A PID, a program, a service, a unit or a\nsignature stands for its "
	     "newest crash. Left out, it is the newest of all.");
}

static void print_examples(const char *lines)
{
	puts("\nExamples:");
	for (const char *line = lines; *line; line += strcspn(line, "\n") + 1)
		printf("  %.*s\n", (int)strcspn(line, "\n"), line);
}

static void print_general_help(void)
{
	puts("Usage: corecatch [OPTIONS] VERB ...\n\nInspect and manage the crashes that corecatch has "
	     "caught.\n\nVerbs:");
	for (const struct verb *verb = verbs; verb->name; verb++)
		printf("  %-11s %s\n", verb->name, verb->summary);
	print_what_a_crash_is();
	print_options(COMMON_OPTIONS, false);
	print_examples("corecatch list\ncorecatch debug redis-server\ncorecatch list --help\n");
}

void command_print_help(const struct verb *verb)
{
	if (!verb) {
		print_general_help();
		return;
	}

	printf("Usage: corecatch %s [OPTIONS]", verb->name);
	if (*verb->operands)
		printf(" %s", verb->operands);
	printf("\n\n%s.\n", verb->summary);
	if (strstr(verb->operands, "CRASH"))
		print_what_a_crash_is();
	if (strstr(verb->operands, "BUNDLE"))
		puts("A BUNDLE is a file from \"export\", or the remote address of an upload.");
	print_options(verb->options | OPTION_BIT(OPTION_CONFIG) | OPTION_BIT(OPTION_HELP), verb->writes_to_folder);
	print_examples(verb->examples);
}

void command_free(struct command *command)
{
	matches_free(&command->filters);
	free(command->operands);
	config_free(&command->config);
	store_close(&command->store);
}

void command_page(const struct command *command)
{
	if (!command->values[OPTION_NO_PAGER] && !command->values[OPTION_JSON])
		pager_start();
}
