/* Finds out, while a held process's core is written, whether starting anew with compression would end sooner. Pure. */
#pragma once

#include "base/base.h"

/* What compressing some of the memory has shown. */
struct pace_sample {
	uint64_t plain_bytes, compressed_bytes, cpu_usec;
};

/* Set the first three members. */
struct pace {
	uint64_t total_bytes;
	unsigned threads;
	uint64_t since_usec; /* the start of the current measurement */

	uint64_t written_bytes, since_bytes;
	unsigned losses; /* how many measurements in a row the disk has lost */
	struct pace_sample samples;
};

/* Counts what has been written. True when a measurement is over; pace_judge() then comes next. */
bool pace_note(struct pace *pace, uint64_t bytes, uint64_t now_usec);
/* True if compression would win. */
bool pace_judge(struct pace *pace, struct pace_sample sample, uint64_t now_usec);
