/* The part of doctor PID that tells how long a process would be held. */
#pragma once

#include "cli/doctor/findings.h"
#include "crash/plan.h"
#include "store/store.h"

/* Adds a finding. Gives NULL if the process would be released early, and otherwise why not. */
const char *doctor_release(struct findings *findings, const struct process *process, const struct plan *plan,
                           const char *not_direct);
