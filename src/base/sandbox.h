/* Giving up privileges: capabilities, the user, and system calls. */
#pragma once

#include <linux/capability.h>

#include "base/base.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Acts on the calling thread, and on those that it starts later. */
int sandbox_keep_capabilities(uint64_t mask);
int sandbox_become(uid_t uid, gid_t gid);

enum sandbox_allow {
	SANDBOX_ALLOW_WRITING = 1,
	SANDBOX_ALLOW_NETWORK = 2,
	SANDBOX_ALLOW_PEEKING = 4, /* at another process's memory */
};

/* Installs the seccomp filter in every thread. */
int sandbox_filter_calls(unsigned allow);
