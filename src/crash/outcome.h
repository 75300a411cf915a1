/* The result of a capture, and its outcome, which is a pure function of the plan and the result. */
#pragma once

#include "boundary/protocol.h"
#include "crash/plan.h"
#include "crash/record.h"

/* Why a transfer stopped. */
enum stop {
	STOP_NONE,   /* it has not, or it never started */
	STOP_AT_END, /* of the input, which need not be the end of the core */
	STOP_DUMP_ABORTED,
	STOP_MAX_HOLD,
	STOP_MAX_STALL,
	STOP_AT_FLOOR,
	STOP_AT_MAX_SIZE,
	STOP_HANDLER_DIED,
	/* These come only once the process has gone. The first leaves no core. */
	STOP_MEMORY_WIPED,
	STOP_MEMORY_GIVEN_UP,
	STOP_FILE_CHANGED,
	/* These come with an error. */
	STOP_READ_FAILED,
	STOP_WRITE_FAILED,
	STOP_MEMORY_UNREADABLE,
	STOP_COUNT
};

#define MISSING_MARK "MISSING "

struct transfer_result {
	enum stop stop;
	int error;              /* the -errno of the call that failed */
	uint64_t good_bytes;    /* the core is right up to here */
	uint64_t file_bytes;    /* where its file ends, which differs if it is compressed */
	uint64_t missing_bytes; /* of memory, which the core's headers have been changed to leave out */
	uint64_t marked_bytes;  /* of memory that could not be read, and has MISSING_MARK in its place */
};

enum stacks_status {
	STACKS_UNREADABLE,
	STACKS_KEPT,
	STACKS_AT_FLOOR,
	STACKS_AT_MAX_SIZE,
	STACKS_WRITE_FAILED,
};

struct stacks_result {
	enum stacks_status status;
	int error;
};

struct result {
	enum head_status head_status;
	bool is_unread;      /* no reader has lived to read the headers */
	uint64_t core_bytes; /* by the headers, if they are valid */
	struct transfer_result core;
	struct stacks_result stacks;
};

/* Each takes the offset up to which the core is right. */
static inline struct transfer_result stopped(enum stop stop, int error, uint64_t good_bytes)
{
	return (struct transfer_result){
		.stop = stop, .error = error, .good_bytes = good_bytes, .file_bytes = good_bytes
	};
}

/* result is what a sink or the chunk writer gave: a refusal, or -errno. */
struct transfer_result stopped_by_write(int result, uint64_t good_bytes);

/* Whether what a transfer has written is to be kept. */
bool core_is_worth_keeping(const struct plan *plan, const struct transfer_result *core);
/* The reason says what happened, why, and what to do. It is NULL for a complete core. */
enum outcome outcome_judge(const struct plan *plan, const struct result *result, char **ret_reason);
