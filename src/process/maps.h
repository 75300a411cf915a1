/* The mappings of a process, each classed by what it is safe to assume and to do with it. */
#pragma once

#include "base/range.h"
#include "process/mounts.h"

#define MAPS_MAX_MAPPINGS 262144

/* The bits of /proc/PID/coredump_filter. */
enum {
	DUMP_PRIVATE = 1,
	DUMP_SHARED = 2,
	DUMP_FILE_PRIVATE = 4,
	DUMP_FILE_SHARED = 8,
	DUMP_HUGE_PRIVATE = 32,
	DUMP_HUGE_SHARED = 64
};

enum backing {
	BACKING_ANONYMOUS, /* private: the only kind whose absent pages are zeros */
	BACKING_KERNEL,    /* the vdso and its like */
	BACKING_FILE,
	BACKING_SHARED_MEMORY, /* reading a hole allocates it */
	BACKING_SYSV,
	BACKING_HUGE_ANONYMOUS,
	BACKING_HUGE_FILE,
	BACKING_REMOTE, /* FUSE or a network: a read may never return */
	BACKING_RING,   /* of io_uring or AIO: plain pages, which the kernel may still be writing */
	BACKING_DEVICE,
};

struct mapping {
	struct range memory;
	uint64_t offset, inode;
	dev_t device;
	enum backing backing;
	int file_fd; /* of a large mapping that may have holes, and of a file that is mapped without read permission;
	                else -1 */
	bool readable, writable, executable, shared, is_vsyscall, is_sparse;
	/* These are known only from smaps. A page is its own once the process has written to it. */
	bool dont_dump, is_committed, has_own_pages;
};

struct maps {
	struct mapping *items;
	size_t count;
	unsigned coredump_filter;
};

/* Reads the maps, and opens the files behind them. -E2BIG past the limit. */
int maps_load(struct maps *maps, int process_fd);
/* Takes the text of maps or of smaps. */
int maps_parse(struct maps *maps, FILE *file, struct mounts *mounts);
/* Reads smaps, which walks every page table, for the flags that only it has. */
int maps_add_details(struct maps *maps, int process_fd);
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
const struct mapping *maps_find_exactly(const struct maps *maps, struct range memory);
/* The link to its file, below /proc/PID. */
char *mapping_link(const struct mapping *mapping);
bool mapping_has_same_file(const struct mapping *a, const struct mapping *b);
bool mapping_is_shared_memory(const struct mapping *mapping);
/* As the kernel counts it for a core: a shared mapping of a file that was opened only for reading is not. */
bool mapping_is_shared(const struct mapping *mapping, int process_fd);
/* Opens its file with O_PATH. Without CAP_SYS_ADMIN that works only for the executable, and for a file with a name. */
int mapping_open_path(const struct mapping *mapping, int process_fd);
/* Opens its file for reading, which may block for BACKING_REMOTE. -EBADF for a device. */
int mapping_open(const struct mapping *mapping, int process_fd);
/* Reading the mappings without read permission may then fail, and the holes of shared memory are no longer known. */
void maps_close_files(struct maps *maps);
void maps_free(struct maps *maps);

/* Cuts the mark that the kernel puts behind the path of an unlinked file. path may be NULL. */
char *path_strip_deleted(char *path);
