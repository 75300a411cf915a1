/* One thread of a direct capture: it copies runs of pages, once they have been admitted. */
#pragma once

#include "capture/direct.h"
#include "process/memory.h"

/* For buffered writes, from the write-pattern benchmark: it stays in the CPU's cache. */
#define COPIER_BUFFER_BYTES (256 * KIB)

struct copier {
	struct direct *direct;
	struct bypass *bypass;
	uint8_t *buffer;
	bool unreadable; /* the last error was the process's */
};

/* Direct writes may still be under way when this returns; bypass_drain() tells how they ended. */
int copier_run(struct copier *copier, struct page_run run, uint64_t offset);
/* Writes bytes that are at hand, through the cache or into the compressor. */
int copier_put(const struct direct *direct, const void *data, size_t length, uint64_t offset);
