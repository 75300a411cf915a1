/* Without a process, a stream passes only once. The sieve keeps the pieces that a stacks core may need. */
#pragma once

#include "elfcore/stacks.h"

struct sieve_piece {
	struct range file;
	uint8_t *data;
};

struct sieve {
	struct sieve_piece *pieces;
	size_t count;
	uint64_t seen_bytes;
	struct sink next; /* is given everything, until it fails */
	int next_error;
	uint64_t next_bytes; /* what it took */
};

void sieve_open(struct sieve *sieve, const struct core_head *head, const struct core_notes *notes, struct sink next);
/* A sink. It gives the next one's error only once it has seen all that it wants itself. */
int sieve_write(void *context, const void *data, size_t length, uint64_t offset);
/* A source, by offset in the core. */
int sieve_read(void *context, void *buffer, size_t length, uint64_t offset);
void sieve_close(struct sieve *sieve);
