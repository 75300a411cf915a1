/*
 * A stored core, raw or compressed, behind one interface. A compressed core is a row of zstd frames with a table of
 * them (seekable.h), so any part can be read without unpacking the rest. The daemon compresses a core after its
 * capture, and removes the raw one only once it has compared the two (compress.h). What a
 * core holds is known only through a reader (view.h).
 */
#pragma once

#include "store/corefile/seekable.h"

#define CORE_LACKS_STACKS (-ENXIO)
#define CORE_LACKS_REGISTERS (-ENOMSG)

struct corefile {
	int fd;
	bool compressed;
	uint64_t size_bytes; /* of the plain core */
	struct seek_table table;
};

#define COREFILE_NONE ((struct corefile){ .fd = -1 })

/* Keeps a descriptor of its own. */
int corefile_open(struct corefile *ret, int fd, bool compressed);
void corefile_close(struct corefile *file);
/* For an error of any function here. */
const char *corefile_strerror(int error);
