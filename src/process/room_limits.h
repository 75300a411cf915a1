/* The limits under which the old process and its successor have to fit side by side. */
#pragma once

#include "process/process.h"

enum limit_kind {
	LIMIT_MACHINE, /* its memory */
	LIMIT_NODES,   /* that of the NUMA nodes which a process is bound to */
	LIMIT_CGROUP,  /* one of a cgroup's limits of memory */
	LIMIT_COMMIT,  /* the memory that the kernel will promise under vm.overcommit_memory=2 */
	LIMIT_FILESYSTEM,
};

struct room_limit {
	enum limit_kind kind;
	uint64_t id;           /* the same for every process under this limit */
	uint64_t needed_bytes; /* by the successor, while the old address space is still there */
	uint64_t bytes;        /* the limit itself, if it is one of memory */
	int fd;                /* the cgroup's folder, or a file of the filesystem; else -1 */
	const struct cgroup_files *files;
	uint64_t nodes; /* a bit for each */
};

struct limits {
	struct room_limit *items;
	size_t count;
};

/* The machine's memory, and the limits of the cgroups at every level. It takes the text of /proc/PID/cgroup. */
int limits_add_memory(struct limits *limits, const char *cgroups, int cgroup_root_fd, uint64_t needed_bytes);
/* The same, for the process of that folder under /proc. */
int limits_add_memory_of(struct limits *limits, int process_fd, uint64_t needed_bytes);
/* Adds nothing unless the process is bound to some of the machine's nodes. */
void limits_add_nodes(struct limits *limits, const struct process *process, uint64_t needed_bytes);
/* For memory that the handler itself will take. */
int limits_add_own(struct limits *limits, uint64_t needed_bytes);
/* Adds nothing unless the kernel counts strictly what it has promised. */
int limits_add_commit(struct limits *limits, const struct process *process);
/* Adds the bytes to what is needed on the file's filesystem. fd may have been opened with O_PATH. */
void limits_add_file(struct limits *limits, int fd, dev_t device, uint64_t needed_bytes);
void limits_close(struct limits *limits);

/* The lowest limit past which the cgroups of the process in that folder are killed, at any level; or UNLIMITED. */
uint64_t process_memory_limit(int process_fd);

struct room {
	uint64_t bytes;       /* free, or taken by clean page cache, which the kernel drops at once */
	uint64_t dirty_bytes; /* page cache that it would first have to write: that slows a program, and kills none */
};

/* It fails once a cgroup is removed. */
int limit_measure(const struct room_limit *limit, struct room *ret);
