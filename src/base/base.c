/* Allocation, and two questions about bytes. */
#include "base/base.h"

void *must(void *pointer)
{
	if (pointer)
		return pointer;
	fputs("corecatch: out of memory\n", stderr);
	_exit(EXIT_FAILURE);
}

void *array_grow(void *array, size_t count, size_t element_bytes)
{
	/* The capacity is the next power of two, so it need not be stored. */
	if ((count & (count - 1)) == 0)
		array = reallocarray(array, MAX(count * 2, 1U), element_bytes);
	memset((char *)must(array) + count * element_bytes, 0, element_bytes);
	return array;
}

bool is_zero(const void *data, size_t length)
{
	const char *bytes = data;
	return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t length)
{
	const uint8_t *bytes = data;
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
	return hash;
}
