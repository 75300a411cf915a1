/* The memory that the crasher fills and the checker expects: a function of the place alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A spread heap is made of islands of this size, at equal distances. */
#define ISLAND_BYTES (UINT64_C(1) << 20)

struct heap {
	uint64_t bytes, spread_bytes;
	bool random;
};

static inline uint64_t parse_size(const char *text)
{
	static const char units[] = "KMGT";
	char *end;
	uint64_t value = strtoull(text, &end, 10);
	return *end ? value << 10 * (strchr(units, *end) - units + 1) : value;
}

static inline bool heap_take_word(struct heap *heap, const char *word)
{
	if (strncmp(word, "heap=", 5) == 0)
		heap->bytes = parse_size(word + 5);
	else if (strncmp(word, "spread=", 7) == 0)
		heap->spread_bytes = parse_size(word + 7);
	else if (strcmp(word, "random") == 0)
		heap->random = true;
	else
		return false;
	return true;
}

static inline uint64_t heap_island_offset(const struct heap *heap, uint64_t position)
{
	return heap->spread_bytes ? position / ISLAND_BYTES * (heap->spread_bytes / (heap->bytes / ISLAND_BYTES))
	                          : position;
}

static inline uint64_t scramble(uint64_t x)
{
	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9) + 1;
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

/* Objects of 64 bytes: a size, two pointers, a count, a name, a hash and padding. zstd gets them to a third. */
static inline void heap_fill(const struct heap *heap, uint64_t *out, uint64_t position, uint64_t length)
{
	static const char names[] = "session:user:cache:queue:order:index:token:event:pending:active:expired:";

	for (uint64_t at = position; at < position + length; at += 64, out += 8) {
		uint64_t noise = scramble(at);
		out[0] = 0x41;
		out[1] = UINT64_C(0x7f3a00000000) + at + 64;
		out[2] = UINT64_C(0x7f3a00000000) + (noise & 0x3fffffc0);
		out[3] = noise >> 56;
		memcpy(&out[4], names + (noise >> 32 & 31), 16);
		out[6] = scramble(noise);
		out[7] = 0;
		for (int i = 0; i < 8 && heap->random; i++)
			out[i] = scramble(noise + i);
	}
}
