/* The handler's own decision, on a crash that has not happened. */
#include "cli/doctor/plan.h"

#include "base/units.h"
#include "config/register.h"
#include "crash/burst.h"
#include "crash/rules.h"
#include "store/space.h"

void forecast_start(struct forecast *forecast, const struct config *config, const struct record *record,
                    struct core_limits limits)
{
	const struct section *rule = rule_find(config, record);
	forecast->settings = rule_settings(config, record);
	forecast->store = STORE_NONE;
	struct space space = { .room_inodes = UNLIMITED };
	if (store_open_or_parent(&forecast->store, &forecast->settings) >= 0)
		space_measure(&forecast->store, &space);

	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	forecast->situation = (struct situation){
		.settings = &forecast->settings,
		.limits = limits,
		.core_bytes = UNKNOWN,
		.touched_bytes = UNKNOWN,
		.room_bytes = space.room_bytes,
		.lacks_inodes = space.room_inodes == 0,
		.filesystem_bytes = space.total_bytes,
		.burst_is_spent = !burst_has_room(record, &forecast->settings),
		.cannot_splice = pattern_is_our_socket(pattern),
	};
	if (rule)
		forecast->situation.rule = rule->name;
}

void forecast_end(struct forecast *forecast)
{
	store_close(&forecast->store);
}

bool doctor_core_limit(struct diagnosis *diagnosis, struct core_limits limits)
{
	if (limits.soft_bytes != 1)
		return true;
	finding_add(diagnosis, "process", STATUS_PROBLEM, "raise its RLIMIT_CORE (LimitCORE= in a unit)",
	            "Nothing would be kept: a soft RLIMIT_CORE of exactly 1 makes the kernel skip every handler.");
	return false;
}

static void add_finding(struct diagnosis *diagnosis, const char *condition, const struct plan *plan)
{
	static const char *const kept_texts[] = { "its whole core", "only its stacks", "only a record" };

	const struct situation *situation = &plan->situation;
	const char *kept = kept_texts[plan->keep];
	if (plan->may_not_fit)
		kept = "its core, if it compresses enough, or else its stacks";

	AUTO_FREE char *size = text_copy("The size of its core is not known."), *why = plan_explain(plan);
	if (situation->core_bytes != UNKNOWN)
		text_set(&size, "A core would take about %s on disk, of %s.", size_label(situation->touched_bytes).text,
		         size_label(situation->core_bytes).text);
	if (!why && situation->core_bytes == UNKNOWN)
		why = text_format("There is room for %s.", size_label(situation->room_bytes).text);
	else if (!why && situation->rule)
		why = text_format("It fits the room and the limits of [Rule %s].", situation->rule);
	else if (!why)
		why = text_copy("It fits the room and the limits.");

	enum status status = STATUS_PROBLEM;
	if (plan->shortfall == SHORTFALL_NONE)
		status = STATUS_OK;
	else if (plan->shortfall == SHORTFALL_KEEP)
		status = STATUS_NOTE;
	finding_add(diagnosis, "process", status, NULL, "If %s, %s would be kept. %s %s", condition, kept, size, why);
}

json_t *doctor_plan(struct diagnosis *diagnosis, const char *condition, const struct record *record,
                    const struct plan *plan)
{
	add_finding(diagnosis, condition, plan);

	AUTO_FREE char *reason = plan_explain(plan);
	const char *method = NULL;
	if (plan->keep == KEEP_FULL)
		method = method_names[plan->method];

	json_t *prediction = must(json_object());
	object_set_number(prediction, "pid", record->pid);
	object_set_text(prediction, "exe", record->process.exe);
	object_set_text(prediction, "keep", keep_names[plan->keep]);
	object_set_text(prediction, "method", method);
	object_set_number(prediction, "core_bytes", plan->situation.core_bytes);
	object_set_number(prediction, "disk_bytes", plan->situation.touched_bytes);
	object_set_text(prediction, "rule", plan->situation.rule);
	object_set_text(prediction, "reason", reason);
	return prediction;
}
