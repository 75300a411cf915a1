/* The Go part of a binary. */
#pragma once

#include "runtime/go_table.h"
#include "tracer/image.h"

struct go_place {
	const struct go_table *table; /* NULL if the address is not in a Go function */
	struct go_function function;
	uint64_t address; /* as it was linked */
};

struct go_place go_place_find(const struct image *image, uint64_t address);
/* A sentence, if some of the frames are of a Go whose table could not be read; else NULL. */
const char *go_remark(const struct image *image, const struct frames *frames);
/* Leaves them NULL unless the program is one of Go that was built as a module. */
void go_find_version(const struct image *image, char **ret_package, char **ret_version);
