/* What the kernel passes to the handler through core_pattern. */
#pragma once

#include "base/base.h"

/* Anything that is missing is UNKNOWN. */
struct arguments {
	uint64_t pid, tid, uid, gid, signal, time, core_limit, dumpable, pidfd;
	const char *config_path; /* NULL for the default */
	const char *listen_path; /* NULL unless this is to be the listener */
	bool listener_is_busy;   /* set by the listener, for a crash that has waited in vain for its turn */
};

/* words ends with NULL. What is empty or not understood is passed over: no argument is worth a core. */
struct arguments arguments_parse(char **words);
