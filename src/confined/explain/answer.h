/*
 * The answer to a crash: where, why, and which bug. This folder makes it from what the tracer has found (findings.h),
 * and writes it into the fields of the record that have FIELD_OF_ANSWER.
 */
#pragma once

#include "crash/record.h"
#include "explain/findings.h"

/* It changes nothing if the record has an answer that knows more. system_call is from the core's notes. */
void answer_take(struct record *record, struct findings *findings, uint64_t system_call, bool has_watchdog_run_out);
