/* Parses the command line, and prints the help. Wrong usage gets one line that names the mistake. */
#include <getopt.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"

#define COMMON_OPTIONS (1U << OPTION_CONFIG | 1U << OPTION_HELP | 1U << OPTION_VERSION)
#define FIRST_CODE 256

static const struct option_info {
	const char *name;
	char letter;
	const char *value, *help;
	bool is_filter;
	enum match_kind kind;
} option_table[] = {
	[OPTION_CONFIG] = { "config", 0, "FILE", "Read this config file" },
	[OPTION_HELP] = { "help", 'h', NULL, "Show this help" },
	[OPTION_VERSION] = { "version", 0, NULL, "Show the version" },
	[OPTION_JSON] = { "json", 0, NULL, "Print JSON" },
	[OPTION_ALL] = { "all", 'a', NULL, "Show every crash, not only the last 20" },
	[OPTION_LINES] = { "lines", 'n', "N", "Show N rows" },
	[OPTION_FOLLOW] = { "follow", 'f', NULL, "Go on to show new crashes as they come" },
	[OPTION_PROGRAM] = { "program", 0, "GLOB", "Only this program, by name or path", true, MATCH_PROGRAM },
	[OPTION_PID] = { "pid", 0, "PID", "Only this PID, on the host or in a container", true, MATCH_PID },
	[OPTION_UNIT] = { "unit", 'u', "GLOB", "Only this systemd unit", true, MATCH_UNIT },
	[OPTION_USER] = { "user", 0, "USER", "Only this user, by name or number", true, MATCH_USER },
	[OPTION_SIGNAL] = { "signal", 0, "SIGNAL", "Only this signal, by name or number", true, MATCH_SIGNAL },
	[OPTION_OUTCOME] = { "outcome", 0, "OUTCOME", "Only complete, truncated, stacks, skipped, ...", true,
	                     MATCH_OUTCOME },
	[OPTION_SIGNATURE] = { "signature", 0, "HEX", "Only this bug, as \"top\" names it", true, MATCH_SIGNATURE },
	[OPTION_NAMESPACE] = { "namespace", 0, "GLOB", "Only this Kubernetes namespace", true, MATCH_NAMESPACE },
	[OPTION_POD] = { "pod", 0, "GLOB", "Only this pod, by name or UID", true, MATCH_POD },
	[OPTION_CONTAINER] = { "container", 0, "GLOB", "Only this container, by name or ID", true, MATCH_CONTAINER },
	[OPTION_SINCE] = { "since", 'S', "TIME", "From then on: 2026-12-25 14:00, today, -2h, ..." },
	[OPTION_UNTIL] = { "until", 'U', "TIME", "Up to then" },
	[OPTION_OUTPUT] = { "output", 'o', "FILE", "Write to FILE, in place of stdout" },
	[OPTION_STACKS] = { "stacks", 0, NULL, "Use the stacks core, which leaves out the heap" },
	[OPTION_DRY_RUN] = { "dry-run", 0, NULL, "Only show what would go" },
	[OPTION_HANDLER] = { "handler", 0, "PATH", "Register this copy of corecatch-handler" },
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
	for (const char *const *name = outcome_names; *name; name++)
		if (streq(text, *name))
			return true;
	return false;
}

/* NULL if the value is good; else what it should be. */
static const char *take_value(struct command *command, enum option_id id, const char *value)
{
	command->values[id] = value;
	if (option_table[id].is_filter)
		matches_add(&command->filters, option_table[id].kind, value);

	switch (id) {
	case OPTION_LINES:
	case OPTION_PID:
		return text_to_number(value, id == OPTION_LINES ? &command->lines : &(uint64_t){ 0 }) ? NULL
		                                                                                      : "a number";
	case OPTION_SIGNAL:
		return match_signal_is_valid(value) ? NULL : "a signal, such as SEGV or 11";
	case OPTION_OUTCOME:
		return is_outcome(value) ? NULL : "complete, truncated, stacks, skipped, failed or capturing";
	case OPTION_SINCE:
	case OPTION_UNTIL:
		return time_parse(value, clock_realtime(),
		                  id == OPTION_SINCE ? &command->since_usec : &command->until_usec) >= 0
		               ? NULL
		               : "a time, such as \"2026-12-25 14:00\", yesterday or -2h";
	default:
		return *value || !option_table[id].value ? NULL : "a value";
	}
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
	struct suggestion suggestion = { name + strspn(name, "-") };
	FOREACH(info, option_table)
		suggestion_offer(&suggestion, info->name);
	return suggestion.best ? fail(EXIT_USAGE, "unknown option %s; did you mean --%s?", name, suggestion.best)
	                       : fail(EXIT_USAGE, "unknown option %s; see corecatch --help", name);
}

static int parse_options(struct command *command, int argc, char **argv)
{
	struct option longs[OPTION_COUNT + 1] = { 0 };
	AUTO_FREE char *letters = text_copy("-:"); /* operands come in order, whatever POSIXLY_CORRECT says */
	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_info *info = &option_table[id];
		longs[id] = (struct option){ info->name, info->value ? required_argument : no_argument, NULL,
			                     FIRST_CODE + id };
		if (info->letter)
			text_append(&letters, "%c%s", info->letter, info->value ? ":" : "");
	}

	for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) >= 0;) {
		if (code == '?' || code == ':')
			return reject_option(code, argv[optind - 1]);
		if (code == 1)
			*APPEND(command->operands, command->operand_count) = optarg;
		for (int id = 0; id < OPTION_COUNT; id++) {
			bool is_this = code == FIRST_CODE + id || code == option_table[id].letter;
			const char *wanted = is_this ? take_value(command, id, optarg ?: "") : NULL;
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
		return command->operand_count > 0 ? parse_verb(command) : 0;
	}

	struct suggestion suggestion = { name };
	for (const struct verb *verb = verbs; verb->name; verb++) {
		if (streq(name, verb->name))
			command->verb = verb;
		suggestion_offer(&suggestion, verb->name);
	}
	if (command->verb)
		return 0;
	const char *meant = streq(name, "gdb") ? "debug" : suggestion.best;
	return meant ? fail(EXIT_USAGE, "unknown verb \"%s\"; did you mean \"%s\"?", name, meant)
	             : fail(EXIT_USAGE, "unknown verb \"%s\"; see corecatch --help", name);
}

int command_parse(struct command *command, int argc, char **argv)
{
	*command = (struct command){ .until_usec = UNLIMITED, .store = STORE_NONE };
	int status = parse_options(command, argc, argv);
	if (status == 0 && command->operand_count > 0)
		status = parse_verb(command);
	if (status || command->values[OPTION_HELP] || command->values[OPTION_VERSION])
		return status;

	const struct verb *verb = command->verb;
	if (!verb)
		return fail(EXIT_USAGE, "a verb is missing, such as \"list\"; see corecatch --help");
	for (int id = 0; id < OPTION_COUNT; id++)
		if (command->values[id] && !((verb->options | COMMON_OPTIONS) & 1U << id))
			return fail(EXIT_USAGE, "%s has no option --%s; see corecatch %s --help", verb->name,
			            option_table[id].name, verb->name);

	while (verb->run != verb_debug && *command->passed_on)
		*APPEND(command->operands, command->operand_count) = *command->passed_on++;
	if (command->operand_count > verb->most_operands)
		return fail(EXIT_USAGE, "unexpected argument \"%s\"; see corecatch %s --help",
		            command->operands[verb->most_operands], verb->name);
	if (command->operand_count < verb->least_operands)
		return fail(EXIT_USAGE, "%s needs the ID of a crash; see corecatch list", verb->name);
	return 0;
}

static void print_options(unsigned mask)
{
	puts("\nOptions:");
	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_info *info = &option_table[id];
		AUTO_FREE char *letter = info->letter ? text_format("-%c,", info->letter) : text_copy("");
		AUTO_FREE char *form = text_format("--%s%s%s", info->name, info->value ? "=" : "", info->value ?: "");
		if (mask & 1U << id)
			printf("  %-3s %-18s %s\n", letter, form, info->help);
	}
}

void command_print_help(const struct verb *verb)
{
	if (verb) {
		printf("Usage: corecatch %s [OPTIONS]%s%s\n\n%s.\n", verb->name, *verb->operands ? " " : "",
		       verb->operands, verb->summary);
	} else {
		puts("Usage: corecatch [OPTIONS] VERB ...\n\nInspect and manage the crashes that corecatch has "
		     "caught.\n\nVerbs:");
		for (const struct verb *each = verbs; each->name; each++)
			printf("  %-11s %s\n", each->name, each->summary);
	}
	if (!verb || strstr(verb->operands, "CRASH"))
		puts("\nA CRASH is an ID or its start, or a PID or a program's name for its newest\ncrash. Left out, "
		     "it is the newest of all.");
	print_options(verb ? verb->options | 1U << OPTION_CONFIG | 1U << OPTION_HELP : COMMON_OPTIONS);

	puts("\nExamples:");
	const char *examples =
		verb ? verb->examples : "corecatch list\ncorecatch debug redis-server\ncorecatch list --help\n";
	for (const char *line = examples; *line; line += strcspn(line, "\n") + 1)
		printf("  %.*s\n", (int)strcspn(line, "\n"), line);
}

void command_free(struct command *command)
{
	matches_free(&command->filters);
	free(command->operands);
	config_free(&command->config);
	store_close(&command->store);
}
