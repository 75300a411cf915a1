/*
 * What every file needs: the common system headers, cleanup attributes and small helpers.
 *
 * A function that can fail gives -errno, and writes its results only on success. A variable with AUTO() owns its
 * resource until its block ends, unless TAKE() moves it out. Sizes are bytes and times are microseconds, with UNKNOWN
 * for a missing number and NULL for a missing text. Input is checked; assert() is only for what a bug of ours could
 * break.
 */
#pragma once

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stddef.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define MSEC UINT64_C(1000)
#define SEC (1000 * MSEC)
#define MINUTE (60 * SEC)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* "infinity" in a setting, and "not known" in a fact. */
#define UNLIMITED UINT64_MAX
#define UNKNOWN UINT64_MAX

/* The unit of holes in files, whatever the machine's page size. */
#define BLOCK_BYTES (4 * KIB)

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define FOREACH_N(item, array, count) \
	for (__typeof__(*(array)) *(item) = (array); (item) && (item) < (array) + (count); (item)++)
#define FOREACH(item, array) for (__typeof__(*(array)) *(item) = (array); (item) < (array) + COUNT(array); (item)++)

/* Each argument is evaluated once: many are calls whose result can change. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define PICK(a, order, b, number) PICK_NAMED(a, order, b, number)
#define PICK_NAMED(a, order, b, number)                                              \
	({                                                                           \
		__typeof__((a) + (b)) left_##number = (a), right_##number = (b);     \
		left_##number order right_##number ? left_##number : right_##number; \
	})

#define AUTO(function) __attribute__((cleanup(function), unused))
#define AUTO_CLOSE AUTO(fd_close)
#define AUTO_FREE AUTO(free_pointer)
#define AUTO_FILE AUTO(file_close)
#define AUTO_DIR AUTO(dir_close)

/* Moves a value out of a variable that has a cleanup attribute. */
#define TAKE(variable, empty)                                  \
	({                                                     \
		__typeof__(variable) taken_value = (variable); \
		(variable) = (empty);                          \
		taken_value;                                   \
	})

#define SWAP(a, b) ((b) = TAKE(a, b))

/* Appends a zeroed element to a growing array, and gives its address. */
#define APPEND(array, count) ((array) = array_grow((array), (count), sizeof(__typeof__(*(array)))), &(array)[(count)++])

/* -errno, and never 0, even after a call that failed without setting errno. */
static inline int last_error(void)
{
	int r = -errno;
	if (r >= 0)
		return -EIO;
	return r;
}

static inline void fd_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

static inline void file_close(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void dir_close(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

/* A text that is not known is NULL, and counts as empty. */
static inline bool streq(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "") == 0;
}

static inline bool is_empty(const char *text)
{
	return !text || !*text;
}

static inline uint64_t known_or(uint64_t value, uint64_t fallback)
{
	if (value == UNKNOWN)
		return fallback;
	return value;
}

static inline uint64_t sub_or_zero(uint64_t a, uint64_t b)
{
	if (a < b)
		return 0;
	return a - b;
}

static inline uint64_t add_or_max(uint64_t a, uint64_t b)
{
	if (a > UINT64_MAX - b)
		return UINT64_MAX;
	return a + b;
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return add_or_max(value, unit - 1) / unit * unit;
}

static inline int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/*
 * Every allocation is bounded by a stated limit, so one that fails means that the machine has nothing
 * left. These end the program then; the store is built to survive that at any point.
 */
void *must(void *pointer) __attribute__((returns_nonnull));
void *array_grow(void *array, size_t count, size_t element_bytes) __attribute__((returns_nonnull));

bool is_zero(const void *data, size_t length);

/* FNV-1a, for names and checksums. Nothing relies on it against a forger. */
#define HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t hash_bytes(uint64_t hash, const void *data, size_t length);

static inline uint64_t hash_text(const char *text)
{
	return hash_bytes(HASH_START, text, strlen(text));
}
