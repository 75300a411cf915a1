/*
 * A process, through /proc: its facts here, its mappings in maps.h, their pages in memory.h, and its executable and
 * libraries in modules.h.
 *
 * A PID may be given to another process at any moment. So everything is read through the process's open folder, which
 * can never come to stand for another. A filesystem that the process uses may hang, or may even be served by it. So a
 * file on FUSE or a network is read only by a child that can be left behind.
 */
#pragma once

#include "base/text.h"
#include "process/cgroup.h"
#include "process/keys.h"
#include "process/maps.h"

struct memory_copy {
	struct range memory;
	char *bytes;
};

struct process {
	pid_t pid;
	pid_t tid;      /* the thread that crashed; the main one may have exited, and then has no memory */
	bool is_living; /* a tracer of ours holds it, and not the kernel's dump: see cli/living/living.h */
	int dir_fd, mem_fd, pagemap_fd;
	uint64_t scan_filter; /* see memory.h */
	char *status;
	char *auxv; /* read at once, while the caller may still have CAP_SYS_PTRACE */
	ssize_t auxv_bytes;
	struct maps maps;
	struct key_scan *keys;
	struct memory_copy *copies; /* see protected.h */
	size_t copy_count;
};

#define PROCESS_NONE ((struct process){ .dir_fd = -1, .mem_fd = -1, .pagemap_fd = -1 })

/* What a process calls itself. Each text is NULL if it is not known. */
struct process_names {
	char *comm, *thread, *exe, *cwd, *cmdline;
	uint64_t inner_pid; /* in its own PID namespace; UNKNOWN if that is the host's */
};

/* RLIMIT_CORE, with UNLIMITED for none. */
struct core_limits {
	uint64_t soft_bytes, hard_bytes;
};

int process_open(struct process *ret, int proc_fd, pid_t pid, pid_t tid);
int process_open_parent(struct process *ret, const struct process *process);
/* It keeps a mem_fd that is open already. */
int process_open_memory(struct process *process);
/* Only the first call reads them. */
int process_load_maps(struct process *process);
void process_close(struct process *process);

/* The thread that is writing the process's core, or -errno. */
pid_t process_find_dumping_thread(int proc_fd, pid_t pid);
/* The letter that ps shows for a thread, or 'X' if it has gone. */
char process_thread_state(const struct process *process, pid_t tid);
/* Whether it was dumping core when it was opened, and is the process of pidfd, if that is not -1. */
bool process_is_dumping(const struct process *process, int pidfd);
/* -ESRCH once its dump has been aborted, or it was killed: its threads then exit, and its memory is freed. */
int process_check_dumping(const struct process *process);
/* Whether it is the process whose core has this auxiliary vector and this crashed thread. */
bool process_has_identity(const struct process *process, const void *auxv, size_t auxv_bytes, uint64_t inner_tid);
/* While this holds, its PID has not been given to another. */
bool process_exists(const struct process *process);
/* It returns at once if it cannot wait. */
void process_wait_for_exit(const struct process *process, uint64_t deadline_usec);

/* Some lines of a status file give an ID for each nested namespace. This is the one in the process's own. */
uint64_t status_innermost_id(const char *status, const char *key);
/* Whether a set of signals in a status file, such as "SigCgt:", has this one. */
bool status_has_signal(const char *status, const char *key, int number);
/* 4 or 8. */
size_t process_word_bytes(const struct process *process);
/* These two give an entry of an auxiliary vector, or 0. */
uint64_t auxv_find(const void *auxv, size_t auxv_bytes, size_t word_bytes, uint64_t type);
uint64_t process_auxv(const struct process *process, uint64_t type);
/* A "Key:" of the status file that is given in kB; 0 if it is missing. */
uint64_t process_status_bytes(const struct process *process, const char *key);
/* In RAM or in swap. */
uint64_t process_private_bytes(const struct process *process);
/* That of a process which is dumping core, or UNKNOWN. */
uint64_t process_fatal_signal(const struct process *process);
bool process_has_terminal(const struct process *process);
/* Whether it was forked, and has executed no program since. */
bool process_is_fork(const struct process *process);
/* Up to 256 KiB of them. */
void process_read_arguments(const struct process *process, struct text_list *ret);
/* In real time; 0 if it cannot be read. */
uint64_t process_start_usec(const struct process *process);
int process_read_core_limits(const struct process *process, struct core_limits *ret);
void process_read_names(const struct process *process, struct process_names *ret);
void process_read_cgroup(const struct process *process, struct cgroup_names *ret);
