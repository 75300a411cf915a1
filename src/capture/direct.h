/* Method=direct: threads read the touched pages from the process, and write them where the headers place them. */
#pragma once

#include "capture/bypass.h"
#include "capture/early.h"
#include "capture/input.h"
#include "elfcore/stacks.h"
#include "store/writer.h"

/* Writes to one file take turns, so more threads only wait. */
#define DIRECT_MAX_THREADS 4

struct direct {
	const struct core_head *head;
	const struct process *process;
	struct input *input; /* its prefix holds the headers and notes; the rest is never read */
	struct writer *writer;
	struct sink in_order; /* if set, one thread writes here, and not to the writer's file */
	struct early *early;  /* if set, the process is let go as soon as only its private memory is left */
	uint64_t touched_bytes;

	struct roads roads;
	struct bypass bypasses[DIRECT_MAX_THREADS];

	/* Results. */
	uint64_t position; /* how far the file is right */
	bool unreadable;   /* the error was the process's, and the stream may yet do better */
};

/* -EPIPE if the kernel gave up the dump meanwhile, and -EOWNERDEAD if released memory was wiped. */
int direct_copy(struct direct *direct);
