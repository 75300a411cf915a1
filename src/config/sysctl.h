/* The kernel's settings, and the files that set them at boot. Names are written as "kernel.core_pattern". */
#pragma once

#include "base/base.h"

#define PATTERN_SYSCTL "kernel.core_pattern"

/* "" if it cannot be read. */
char *sysctl_read(const char *name) __attribute__((returns_nonnull));
/* It logs a failure. */
int sysctl_write(const char *name, const char *value);

struct configured_pattern {
	char *file, *pattern; /* NULL if there is none */
};
/* The last line to be applied that sets core_pattern: to this value, or with NULL to any. */
struct configured_pattern sysctl_find_pattern(const char *wanted);
void configured_pattern_free(struct configured_pattern *found);
