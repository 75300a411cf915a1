/*
 * The goroutines of a Go program that are on no thread. They are found by their looks, so a stripped program has them
 * too: runtime.allgs is a slice of pointers to them, and each has its own address among its saved registers.
 */
#pragma once

#include "elfcore/stacks.h"

#define GOROUTINES_MAX 100000U

struct goroutine {
	uint64_t id; /* 0 if it is not known */
	uint64_t pc;
	struct range stack; /* from its stack pointer on */
};

struct goroutines {
	struct goroutine *items;
	size_t count;
	uint64_t passed_over; /* past max_count */
};

/* head has the segments in which the program's variables are looked for. read gets what leads to the goroutines. */
struct goroutines goroutines_find(const struct core_head *head, const struct core_notes *notes, struct source memory,
                                  size_t max_count, struct ranges *read);
