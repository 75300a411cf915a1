/*
 * A process's exit itself writes to a few of its private pages. These are saved before an early release.
 *
 * They are those of threads and robust mutexes, up to 16 MiB. The exit also clears the word that a thread has named
 * with set_tid_address(), and the kernel tells nobody which. The C libraries' words are known, and for a program's
 * own, the pages that the crashed thread points at are saved.
 */
#pragma once

#include "boundary/core.h"
#include "handler/release/saved.h"

/* Lists them. False if they could not all be found. */
bool exit_pages_add(struct saved *saved, const struct process *process, const struct core_facts *core);
