/*
 * A JVM has its mapped files dumped too, and they are over 100 MiB. Copying them first would take longer than all the
 * rest of an early release. So the handler takes a read lease on each. The kernel grants one only if nobody has the
 * file open or mapped for writing, and makes whoever then opens it so wait. Right after the release the bytes are read
 * into memory and the leases ended, so that such a writer waits for a moment only, however slow the store is.
 *
 * Up to 256 MiB of files wait so, if they are mapped read-only and were last written an hour before the process
 * started. Should the handler be stopped for so long that the kernel ends a lease, that file is missing from the core,
 * and the record says so.
 */
#pragma once

#include "process/process.h"

struct lease {
	struct range memory;
	int fd;
	bool is_lost; /* a writer has taken it away before its bytes were read */
};

struct leases {
	struct lease *items; /* by address */
	size_t count;
	uint64_t bytes;
};

/* A mapping whose file cannot be leased is left out, and will be copied before the release. */
void leases_take(struct leases *ret, const struct process *process);
/* The mappings stay listed. */
void leases_end(struct leases *leases);
/* NULL if the address is in no leased mapping. */
const struct lease *leases_find(const struct leases *leases, uint64_t address);
void leases_close(struct leases *leases);
