/* Takes the kernel's core_pattern, and gives it back. These functions log their failures. */
#pragma once

#include "base/base.h"

#define STATE_FOLDER "/run/corecatch"
#define SYSCTL_DROP_IN "/run/sysctl.d/zz-corecatch.conf"

/* config_path is NULL for the default. */
int pattern_register(const char *handler_path, const char *config_path);
int pattern_unregister(void);

/* "kernel.core_pattern" and so on. "" if it cannot be read. */
char *sysctl_read(const char *name) __attribute__((returns_nonnull));
bool pattern_is_ours(const char *pattern);
bool pattern_is_registered(void);
/* Whether "register" has run, and "unregister" has not, since the boot. */
bool pattern_was_registered(void);
