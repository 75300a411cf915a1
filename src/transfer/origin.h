/* Where a transfer gets the core. */
#pragma once

#include "boundary/core.h"
#include "intake/intake.h"
#include "release/permit.h"

struct core_origin {
	struct intake *intake;
	/* The rest is needed only by a plan that reads directly. */
	const struct core_facts *core;
	const struct process *process;
	struct permit *permit; /* NULL unless the process is to be released early */
	/* Called once the memory of a process that is not released early has been read, and before it is let go. */
	void (*before_release)(const void *context);
	const void *context;
};
