/* The verbs about the machine: register, unregister, doctor, selftest and metrics. */
#include "base/io.h"
#include "base/text.h"
#include "build.h"
#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/selftest.h"
#include "cli/terminal.h"
#include "cli/verify.h"
#include "config/register.h"
#include "daemon/notify/metrics.h"

int verb_register(struct command *command)
{
	AUTO_FREE char *beside = path_near_program(BIN_TO_LIBEXEC "/corecatch-handler");
	AUTO_FREE char *config_path = NULL;
	if (!streq(command->config.path, CONFIG_PATH))
		config_path = absolute_path(command->config.path);
	struct registration registration = {
		.handler_path = command->values[OPTION_HANDLER] ?: beside,
		.config_path = config_path,
		.wants_socket = command->values[OPTION_SOCKET] || command->config.settings.intake == INTAKE_SOCKET,
		.gives_back = command->values[OPTION_VERIFY],
	};
	if (pattern_register(registration) < 0)
		return EXIT_FAILURE;
	if (command->values[OPTION_VERIFY] && pattern_verify(&command->config.settings) < 0)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

int verb_unregister(struct command *command)
{
	if (command->values[OPTION_SOCKET])
		return pattern_leave_socket() < 0;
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

static const char *const status_names[] = { "ok", "note", "problem" };

static void print_finding(const struct finding *finding)
{
	enum {
		STATUS_WIDTH = 8,
		CHECK_WIDTH = 16
	};
	static const enum colour colours[] = { GREEN, YELLOW, RED };

	printf("%s%-*s%s%-*s", colour(colours[finding->status]), STATUS_WIDTH, status_names[finding->status],
	       colour(PLAIN), CHECK_WIDTH, finding->check);
	print_wrapped(STATUS_WIDTH + CHECK_WIDTH, finding->message);
	if (finding->fix) {
		printf("%*s%sFix:%s ", STATUS_WIDTH + CHECK_WIDTH, "", colour(BOLD), colour(PLAIN));
		print_wrapped(STATUS_WIDTH + CHECK_WIDTH + strlen("Fix: "), finding->fix);
	}
}

static void print_findings_as_json(const struct diagnosis *diagnosis, json_t *prediction)
{
	json_t *checks = must(json_array());
	FOREACH_N(finding, diagnosis->items, diagnosis->count) {
		json_t *check = must(json_object());
		object_set_text(check, "check", finding->check);
		object_set_text(check, "status", status_names[finding->status]);
		object_set_text(check, "message", finding->message);
		object_set_text(check, "fix", finding->fix);
		json_array_append_new(checks, check);
	}
	AUTO_JSON json_t *all = json_pack("{s:b,s:o,s:O*}", "ok", diagnosis_problems(diagnosis) == 0, "checks", checks,
	                                  "process", prediction);
	object_print(all, stdout);
}

/* prediction may be NULL. */
static int report(const struct command *command, const struct diagnosis *diagnosis, json_t *prediction)
{
	size_t problems = diagnosis_problems(diagnosis);
	if (command->values[OPTION_JSON]) {
		print_findings_as_json(diagnosis, prediction);
		return problems > 0;
	}

	FOREACH_N(finding, diagnosis->items, diagnosis->count)
		print_finding(finding);
	if (problems == 0)
		puts("\nNo problems.");
	else if (problems == 1)
		puts("\n1 problem.");
	else
		printf("\n%zu problems.\n", problems);
	return problems > 0;
}

int verb_doctor(struct command *command)
{
	AUTO(diagnosis_free) struct diagnosis diagnosis = { 0 };
	AUTO_JSON json_t *prediction = NULL;
	doctor_pattern(&diagnosis, &command->config);
	doctor_kernel(&diagnosis, &command->config);
	doctor_store(&diagnosis, &command->config);
	uint64_t pid;
	if (command->operand_count > 0 && text_to_number(command->operands[0], &pid))
		prediction = doctor_process(&diagnosis, &command->config, pid);
	else if (command->operand_count > 0)
		prediction = doctor_unit(&diagnosis, &command->config, command->operands[0]);
	return report(command, &diagnosis, prediction);
}

int verb_selftest(struct command *command)
{
	AUTO(diagnosis_free) struct diagnosis diagnosis = { 0 };
	interrupts_defer();
	selftest(&diagnosis, &command->config);
	return report(command, &diagnosis, NULL);
}
