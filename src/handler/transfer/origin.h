/* Where a transfer gets the core. */
#pragma once

#include "boundary/core.h"
#include "handler/intake/intake.h"
#include "handler/release/early.h"
#include "handler/transfer/result.h"

struct core_origin {
	struct intake *intake;
	/* The rest is needed only by a plan that reads directly. */
	const struct core_facts *core;
	const struct process *process;
	const struct early *early; /* NULL unless the process has gone already */
	/* Called once the memory of a held process has been read, and before it is let go. */
	void (*before_release)(const void *context);
	const void *context;
};

/* Reads memory that lies at this offset of the core. Its bytes count only once origin_check() has passed after it. */
struct transfer_result origin_read(const struct core_origin *origin, struct page_run run, uint8_t *buffer,
                                   uint64_t offset);
/* STOP_NONE if all that has been read so far is as it was at the crash. */
enum stop origin_check(const struct core_origin *origin);
/* Does nothing if the process has gone already. */
void origin_let_go(const struct core_origin *origin);
