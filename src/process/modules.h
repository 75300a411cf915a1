/* The modules of a process: its executable and its libraries, each with the proof that its file is the one that ran. */
#pragma once

#include "process/process.h"

#define MODULES_MAX 16384

/* What shows whether a file has been written to. */
struct file_stamp {
	uint64_t inode, size_bytes, links;
	uint64_t modified_nsec, changed_nsec, created_nsec; /* the last is 0 where the filesystem lacks it */
};

struct module {
	struct range memory;
	char *path;
	const struct mapping *code;
	int fd; /* with O_PATH, which waits on no filesystem; or -errno */
};

struct modules {
	struct module *items; /* by address */
	size_t count;
};

struct module_proof {
	bool is_proved; /* the file was the one that ran when the stamp was taken */
	int error;      /* why there is no stamp */
	struct file_stamp stamp;
};

void modules_open(struct modules *ret, const struct process *process);
void modules_close(struct modules *modules);
/* Gives a proof for each, and needs the process to be held. entry is the address of the program's first instruction. */
struct module_proof *modules_prove(const struct modules *modules, const struct process *process, uint64_t entry);

/* From what the kernel has cached: no server is asked. */
int file_stamp_take(int fd, struct file_stamp *ret);
/* Whether a file still has the bytes that it had at the earlier stamp. */
bool file_stamp_holds(const struct file_stamp *earlier, const struct file_stamp *later);
