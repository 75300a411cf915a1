/* The memory of a process: which pages hold data, and their bytes as the kernel's core would have them. */
#pragma once

#include "process/process.h"

#define PAGE_RUNS_MAX 512

/* How the pages of a run are read, and what a failure to read them means. */
enum page_kind {
	/* Private, anonymous and in RAM. A failure is an error. */
	PAGES_RESIDENT,
	/* They may have to be faulted in. One that cannot be, such as a page past its file's end, is zeros. */
	PAGES_ON_DEMAND,
	/* The process may not read them itself, so /proc serves them only on some kernels. A failure is an error. */
	PAGES_PROTECTED,
	/* The process may not read them either, but the mapped file has the same bytes. */
	PAGES_IN_FILE,
};

/* A run of pages that may hold data. What lies between two runs is zeros. */
struct page_run {
	struct range memory;
	enum page_kind kind;
};

/* Walks the runs of one range of one mapping, in order. */
struct page_walk {
	const struct process *process;
	const struct mapping *mapping;
	struct range left;
	struct page_run runs[PAGE_RUNS_MAX];
	size_t next, count;
};

void page_walk_start(struct page_walk *walk, const struct process *process, const struct mapping *mapping,
                     struct range memory);
/* 1 with a run, 0 at the end, or -errno. */
int page_walk_next(struct page_walk *walk, struct page_run *ret);
/* The kinds of page that PAGEMAP_SCAN can pass over. 0 before Linux 6.7: a walk then costs 8 bytes a page, touched or
 * not. */
uint64_t pagemap_scan_filter(int pagemap_fd);

/*
 * Whether /proc/PID/mem serves mappings that lack read permission. It does not under proc_mem.force_override=ptrace,
 * which is the default in Linux 7.2. The kernel's own dump has their data either way.
 */
bool kernel_serves_protected_pages(void);

/* The copy that holds all of this memory, or NULL. See protected.h. */
const struct memory_copy *memory_find_copy(const struct process *process, struct range memory);
/* Fills the buffer from the start of the run. by_pid halves the copying, and needs the process to exist. */
int memory_read_run(const struct process *process, struct page_run run, bool by_pid, void *buffer);
/* Reads many runs one behind the other, in few calls. It needs the process to exist. */
int memory_read_runs(const struct process *process, const struct page_run *runs, size_t count, void *buffer);
/* Adds what of one mapping's memory a read of /proc/PID/mem might wait for, or would give although a key guards it. */
void memory_add_unreadable(struct ranges *ranges, const struct process *process, struct range memory);

enum page_state {
	PAGE_ABSENT,
	PAGE_OF_FILE, /* in RAM, and the mapped file's own page */
	PAGE_PRIVATE, /* in RAM, and the process's alone */
	PAGE_SWAPPED,
};

/* The states of count pages, from the one that holds the address. */
int page_states_read(const struct process *process, uint64_t address, size_t count, enum page_state *ret);
uint64_t page_bytes(void);
