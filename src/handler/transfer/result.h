/* The results with which a transfer stops. Each takes the offset up to which the core is right. */
#pragma once

#include "crash/outcome.h"
#include "handler/intake/intake.h"

struct transfer_result stopped(enum stop stop, int error, uint64_t good_bytes);
/* result is what a sink or the chunk writer gave: a refusal, or -errno. */
struct transfer_result stopped_by_write(int result, uint64_t good_bytes);
/* result is what the intake gave: 0, or -errno. */
struct transfer_result stopped_by_read(const struct intake *intake, ssize_t result, uint64_t good_bytes);
/* STOP_NONE while there is time left. */
enum stop stop_by_time_limit(const struct intake *intake);
