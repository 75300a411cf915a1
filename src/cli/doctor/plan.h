/* What doctor PID and doctor UNIT share: the handler's own decision, on a crash that has not happened. */
#pragma once

#include "cli/doctor/diagnosis.h"
#include "config/config.h"
#include "crash/plan.h"
#include "store/store.h"

/* It points into itself, so it must not be moved. */
struct forecast {
	struct settings settings;
	struct store store;
	struct situation situation;
};

/* Finds the crash's rule and measures the store. The caller adds the core's sizes to the situation. */
void forecast_start(struct forecast *forecast, const struct config *config, const struct record *record,
                    struct core_limits limits);
void forecast_end(struct forecast *forecast);

/* False, with a finding, if the kernel would call no handler under this limit. */
bool doctor_core_limit(struct diagnosis *diagnosis, struct core_limits limits);
/* Adds a finding that starts with "If " and the condition, and gives the plan as an object. */
json_t *doctor_plan(struct diagnosis *diagnosis, const char *condition, const struct record *record,
                    const struct plan *plan);
