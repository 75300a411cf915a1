/* A process's exit itself writes to a few of its private pages. These are saved before an early release. */
#pragma once

#include "boundary/core.h"
#include "handler/release/saved.h"

/* Lists them. False if they could not all be found. */
bool exit_pages_add(struct saved *saved, const struct process *process, const struct core_facts *core);
