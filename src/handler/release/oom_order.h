/*
 * Should the machine run out of memory before the watch can act, the OOM killer has to choose the handler, whose death
 * frees what it keeps. The highest oom_score_adj does not see to that: Kubernetes gives it to every BestEffort pod too,
 * and the kernel then goes by RSS, in which a kept address space does not count. So the handler maps one small file
 * over and over, which counts each time and takes next to no memory, until its score is the highest.
 */
#pragma once

#include "base/range.h"

struct oom_order {
	uint64_t rival_score, next_look_usec;
	int fd;
	struct ranges mappings;
};

#define OOM_ORDER_NONE ((struct oom_order){ .fd = -1 })

/* Each call takes a few milliseconds at most, and does a part of that. */
void oom_order_keep(struct oom_order *order);
void oom_order_close(struct oom_order *order);
