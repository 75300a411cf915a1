/* The memory of a process: which pages hold data, and their bytes as the kernel's core would have them. */
#pragma once

#include "process/process.h"

#define PAGE_RUNS_MAX 512

/* A run of pages that may hold data. What lies between two runs is zeros. */
struct page_run {
	struct range memory;
	bool resident; /* private, anonymous and in RAM: it cannot fail to be read */
};

/* Walks the runs of one range of one mapping, in order. Set the first three fields, and zero the rest. */
struct page_walk {
	const struct process *process;
	const struct mapping *mapping;
	struct range left;
	struct page_run runs[PAGE_RUNS_MAX];
	size_t next, count;
};

/* 1 with a run, 0 at the end, or -errno. */
int page_walk_next(struct page_walk *walk, struct page_run *ret);
/* Whether the kernel has PAGEMAP_SCAN (6.7). Without it a walk costs 8 bytes a page, touched or not. */
bool pagemap_can_scan(int pagemap_fd);

/*
 * Fills the buffer from the start of the run. -ESRCH when the address space is gone, and -EIO when a
 * resident page cannot be read. by_pid halves the copying, and needs the process to exist.
 */
int memory_read_run(const struct process *process, struct page_run run, bool by_pid, void *buffer);
/* A source for any address; context is the process. It refuses what might block, or what a key guards. */
int memory_read(void *context, void *buffer, size_t length, uint64_t address);
uint64_t page_bytes(void);
