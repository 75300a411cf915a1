/* Proves that a crash reaches the handler, or gives core_pattern back. */
#pragma once

#include "config/settings.h"

/* It waits for as long as the store is not there. It has logged a failure. */
int pattern_verify(const struct settings *settings);
