/* Which mappings of a process a protection key guards. Only smaps tells, and reading that walks every page table. */
#pragma once

#include "base/range.h"

struct key_scan;

/* Reads smaps in a thread of its own, beside the capture's other work. NULL on a processor without such keys. */
struct key_scan *key_scan_start(int process_fd);
/* The first call waits for the scan. If that has failed, every mapping counts as guarded. */
bool key_scan_guards(struct key_scan *scan, uint64_t address);
void key_scan_free(struct key_scan **scan);
