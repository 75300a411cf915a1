/* Whole reads and writes, small files, and folders. All return a count, a descriptor or -errno. */
#pragma once

#include <poll.h>

#include "base/base.h"

/* Short only at the end of the file. */
ssize_t pread_full(int fd, void *buffer, size_t length, uint64_t offset);
/* -ENODATA when the file ends first. */
int pread_exact(int fd, void *buffer, size_t length, uint64_t offset);
int write_all(int fd, const void *data, size_t length);
int pwrite_all(int fd, const void *data, size_t length, uint64_t offset);
/* Where the run of zero blocks, or of other blocks, from start ends. offset places data in its file. */
size_t block_run_end(const char *data, size_t start, size_t length, uint64_t offset, bool zeros);
/* Skips the blocks that are all zeros, and gives the number of bytes that it wrote. */
ssize_t pwrite_sparse(int fd, const void *data, size_t length, uint64_t offset);
int file_resize(int fd, uint64_t size_bytes);
/* 1 if the blocks are now the file's, 0 on a filesystem that cannot do that, or -errno. */
int file_preallocate(int fd, uint64_t offset, uint64_t length);
int file_sync(int fd);

/* 0 once a descriptor is ready, or -ETIMEDOUT at the deadline, a monotonic time. */
int fds_wait(struct pollfd *fds, size_t count, uint64_t deadline_usec);
int fd_wait(int fd, short events, uint64_t deadline_usec);
/* From now on SIGTERM does not end the process. It makes the current or the next wait give -ECANCELED. */
void waits_end_on_sigterm(void);
/* Raises RLIMIT_NOFILE as far as it may, since a crash can have a thousand binaries. Gives the new limit. */
uint64_t raise_open_files_limit(void);

/* The next range of [*start, limit) that is no hole. False when there is none. */
bool file_next_data(int fd, uint64_t limit, uint64_t *start, uint64_t *ret_end);
/* What the file takes on disk; 0 if it is missing. */
uint64_t file_disk_bytes(int dir_fd, const char *name);
/* What so many bytes of data are allowed to take on disk, with the filesystem's maps of where they lie. */
static inline uint64_t with_extent_maps(uint64_t bytes)
{
	return add_or_max(bytes, bytes / 128);
}

/* Whether it is on ext4 or XFS, in blocks of BLOCK_BYTES at most: the write paths are tuned for those. */
bool file_is_on_tuned_filesystem(int fd);

/* A confined program can change a file's rights only through a descriptor below this: see boundary/calls.h. */
#define FIRST_FOREIGN_FD 256
/* Gives the file a number from there on, in place of this one. An error is passed on. */
int fd_make_foreign(int fd);

int open_at(int dir_fd, const char *path, int flags, mode_t mode);
/* Follows no final link, and gives -EBADF for a FIFO or a device instead of waiting on it. */
int open_regular(int dir_fd, const char *name, int flags);
/* A new descriptor for the same file, which may have been opened with O_PATH. */
int reopen(int fd, int flags);
/* For a path of someone else's choosing: it looks first, since even opening a device has effects. */
int open_plain_file(int dir_fd, const char *path);
/* These two give NULL on a failure. */
FILE *file_open(int dir_fd, const char *path);
DIR *dir_open(int dir_fd, const char *path);
/* The next name that does not start with a dot. */
const char *dir_next(DIR *dir);
/* Makes the folders that lead to a relative path, for their owner alone. A failure shows when the path is used. */
void make_parents(int dir_fd, const char *path);
int remove_tree(const char *path);

/* Reads at most max_bytes, and ends the text with a NUL. */
ssize_t read_text(int fd, size_t max_bytes, char **ret);
ssize_t read_text_at(int dir_fd, const char *path, size_t max_bytes, char **ret);
/* These two give NULL on any failure. */
char *read_line_at(int dir_fd, const char *path);
char *read_link_at(int dir_fd, const char *path);
#define STAT_STATE 3
/* A stat file of /proc from one of its fields on, numbered as in proc(5) and past the name. Empty on a failure. */
char *read_stat_from(int dir_fd, const char *path, int number) __attribute__((returns_nonnull));
/* For files of /proc and /sys, which exist already. */
int write_text_at(int dir_fd, const char *path, const char *text);
/* Readers see the old text or the new one. The caller keeps other writers away. */
int replace_file(int dir_fd, const char *name, const char *text, mode_t mode);

/* A path relative to the running program's folder, so that an installed tree can be moved. */
char *path_near_program(const char *relative);
/* One of the programs in libexec, whether the caller is another of them or the command. */
char *path_of_own_program(const char *name);
/* Unlike realpath(), it leaves links as they are. */
char *absolute_path(const char *path);
const char *path_basename(const char *path);

/* What shows whether a file has been written to. */
struct file_stamp {
	uint64_t inode, size_bytes, links;
	uint64_t modified_nsec, changed_nsec, created_nsec; /* the last is 0 where the filesystem lacks it */
};

/* From what the kernel has cached: no server is asked. */
int file_stamp_take(int fd, struct file_stamp *ret);
/* Whether a file still has the bytes that it had at the earlier stamp. */
bool file_stamp_holds(const struct file_stamp *earlier, const struct file_stamp *later);
