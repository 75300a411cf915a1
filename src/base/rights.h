/* Giving up capabilities, and becoming another user. */
#pragma once

#include <linux/capability.h>

#include "base/base.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Acts on the calling thread, and on those that it starts later. */
int rights_keep_capabilities(uint64_t mask);
int rights_become(uid_t uid, gid_t gid);
