/* A script has no build ID, so a hash of it tells one of its versions from another. */
#pragma once

#include "base/base.h"

/* In hexadecimal. NULL if it cannot be read, or was written after that real time, and so may not be what ran. */
char *script_identify(int fd, uint64_t started_usec);
