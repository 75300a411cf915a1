/*
 * Keeps the binaries of a crash. A file's own filesystem may hang at any point, so they are copied by keepers: children
 * of the storer that can be left behind. One has the files that may well hang, and the other the rest. Each is confined
 * as the storer is, and copies its urgent files at once. The rest waits until the core is stored.
 */
#pragma once

#include "crash/handover.h"
#include "store/binaries.h"

struct keeper {
	int fd;                  /* a socket to it, or -1 */
	struct outcomes *shared; /* with it */
};

struct keepers {
	const struct handed_file *files;
	char *const *paths;
	size_t count;
	struct keeper both[2];
};

/* Set the first three members. Afterwards the files and the urgent_fd are closed here. */
void keepers_start(struct keepers *keepers, const struct handed_setup *setup, const struct settings *settings);
/* Has the rest kept, and adds all to the record. */
void keepers_finish(struct keepers *keepers, struct record *record);
/* From now on, only a saved record keeps the files from being removed. */
void keepers_close(struct keepers *keepers);
