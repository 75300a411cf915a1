/* The verbs about the machine: register, unregister, doctor, selftest and metrics. */
#include "base/io.h"
#include "base/text.h"
#include "build.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "report/metrics.h"
#include "system/doctor.h"
#include "system/register.h"
#include "system/selftest.h"

int verb_register(struct command *command)
{
	AUTO_FREE char *beside = path_near_program(BIN_TO_LIBEXEC "/corecatch-handler");
	AUTO_FREE char *config_path =
		streq(command->config.path, CONFIG_PATH) ? NULL : absolute_path(command->config.path);
	return pattern_register(command->values[OPTION_HANDLER] ?: beside, config_path) < 0;
}

int verb_unregister(struct command *command)
{
	(void)command;
	return pattern_unregister() < 0;
}

int verb_metrics(struct command *command)
{
	AUTO_FREE char *text = NULL;
	if (metrics_render(&command->store, &command->config, pattern_is_registered(), &text) < 0)
		return EXIT_FAILURE;
	fputs(text, stdout);
	return 0;
}

static void print_finding(const json_t *finding)
{
	enum {
		STATUS_WIDTH = 8,
		CHECK_WIDTH = 16
	};
	static const enum colour colours[] = { GREEN, YELLOW, RED };

	printf("%s%-*s%s%-*s", colour(colours[finding_status(finding)]), STATUS_WIDTH, object_text(finding, "status"),
	       colour(PLAIN), CHECK_WIDTH, object_text(finding, "check"));
	print_wrapped(STATUS_WIDTH + CHECK_WIDTH, object_text(finding, "message"));
	if (*object_text(finding, "fix")) {
		printf("%*s%sFix:%s ", STATUS_WIDTH + CHECK_WIDTH, "", colour(BOLD), colour(PLAIN));
		print_wrapped(STATUS_WIDTH + CHECK_WIDTH + strlen("Fix: "), object_text(finding, "fix"));
	}
}

/* prediction may be NULL. */
static int report(const struct command *command, json_t *findings, json_t *prediction)
{
	size_t problems = findings_problems(findings), i;
	if (command->values[OPTION_JSON]) {
		AUTO_JSON json_t *all =
			json_pack("{s:b,s:O,s:O*}", "ok", problems == 0, "checks", findings, "process", prediction);
		object_print(all, stdout);
		return problems > 0;
	}

	json_t *finding;
	json_array_foreach(findings, i, finding)
		print_finding(finding);
	if (problems > 0)
		printf("\n%zu problem%s.\n", problems, problems == 1 ? "" : "s");
	else
		puts("\nNo problems.");
	return problems > 0;
}

int verb_doctor(struct command *command)
{
	AUTO_JSON json_t *findings = json_array();
	doctor_kernel(findings, &command->config);
	doctor_store(findings, &command->config);
	AUTO_JSON json_t *prediction =
		command->operand_count > 0 ? doctor_process(findings, &command->config, command->operands[0]) : NULL;
	return report(command, findings, prediction);
}

int verb_selftest(struct command *command)
{
	AUTO_JSON json_t *findings = json_array();
	interrupts_defer();
	selftest(findings, &command->config);
	return report(command, findings, NULL);
}
