/* The two clocks, and points in time as text. Times are microseconds. */
#pragma once

#include "base/units.h"

uint64_t clock_monotonic(void);
uint64_t clock_realtime(void);
/* The monotonic time that lies so far ahead. UNLIMITED stays so. */
uint64_t clock_deadline(uint64_t timeout_usec);
uint64_t clock_read(clockid_t clock);
void clock_sleep(uint64_t usec);
/* Tells whose clock CLOCK_BOOTTIME is. NULL if it cannot be read. */
char *current_boot_id(void);

struct tm calendar(uint64_t usec, bool local);
/* 2026-12-25T05:43:35Z */
struct label time_label(uint64_t usec);
/* 20261225T054335Z */
struct label time_label_compact(uint64_t usec);
/* 2026-12-25 06:43:35, in the local zone */
struct label time_label_local(uint64_t usec);
/* How long ago that was, in one whole unit: 3min */
struct label age_label(uint64_t usec);
