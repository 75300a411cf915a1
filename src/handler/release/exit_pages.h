/* A process's exit itself writes to a few of its pages. These are saved before an early release. */
#pragma once

#include "boundary/core.h"
#include "process/process.h"

struct exit_pages {
	struct ranges pages;
	uint8_t *data;
};

/* False if they could not all be saved. */
bool exit_pages_save(struct exit_pages *ret, const struct process *process, const struct core_facts *core);
/* Puts them over a buffer that was read after the exit. */
void exit_pages_restore(const struct exit_pages *saved, struct range memory, uint8_t *buffer);
void exit_pages_free(struct exit_pages *saved);
