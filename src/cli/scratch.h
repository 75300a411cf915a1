/* A private folder for the length of one command. */
#pragma once

struct scratch {
	char *path;
	int fd;
};

#define SCRATCH_NONE ((struct scratch){ .fd = -1 })

/* Gives an exit status. From here on Ctrl-C is deferred, so that the folder can be removed. */
int scratch_make(struct scratch *scratch);
void scratch_remove(struct scratch *scratch);
