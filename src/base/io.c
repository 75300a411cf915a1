/* Whole reads and writes, small files, and folders. */
#include "base/io.h"

#include <ftw.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/text.h"
#include "build.h"

#define WANTED_OPEN_FILES 32768

ssize_t pread_full(int fd, void *buffer, size_t length, uint64_t offset)
{
	size_t done = 0;
	while (done < length) {
		ssize_t n = TEMP_FAILURE_RETRY(pread(fd, (char *)buffer + done, length - done, offset + done));
		if (n < 0)
			return last_error();
		if (n == 0)
			break;
		done += n;
	}
	return done;
}

int pread_exact(int fd, void *buffer, size_t length, uint64_t offset)
{
	ssize_t n = pread_full(fd, buffer, length, offset);
	if (n < 0)
		return n;
	if ((size_t)n < length)
		return -ENODATA;
	return 0;
}

int write_all(int fd, const void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));
		if (n < 0)
			return last_error();
		if (n == 0)
			return -EIO;
		done += n;
	}
	return 0;
}

int pwrite_all(int fd, const void *data, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		ssize_t n = TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, length - done, offset + done));
		if (n < 0)
			return last_error();
		if (n == 0)
			return -EIO;
		done += n;
	}
	return 0;
}

size_t block_run_end(const char *data, size_t start, size_t length, uint64_t offset, bool zeros)
{
	while (start < length) {
		size_t step = MIN(BLOCK_BYTES - (offset + start) % BLOCK_BYTES, length - start);
		if (is_zero(data + start, step) != zeros)
			break;
		start += step;
	}
	return start;
}

ssize_t pwrite_sparse(int fd, const void *data, size_t length, uint64_t offset)
{
	size_t written = 0;
	for (size_t end = 0; end < length;) {
		size_t start = block_run_end(data, end, length, offset, true);
		end = block_run_end(data, start, length, offset, false);
		int r = pwrite_all(fd, (const char *)data + start, end - start, offset + start);
		if (r < 0)
			return r;
		written += end - start;
	}
	return written;
}

int file_resize(int fd, uint64_t size_bytes)
{
	if (size_bytes > INT64_MAX)
		return -EFBIG;
	if (TEMP_FAILURE_RETRY(ftruncate(fd, size_bytes)) < 0)
		return last_error();
	return 0;
}

int file_preallocate(int fd, uint64_t offset, uint64_t length)
{
	if (TEMP_FAILURE_RETRY(fallocate(fd, 0, offset, length)) >= 0)
		return 1;
	if (errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL)
		return 0;
	return last_error();
}

int file_sync(int fd)
{
	/* EINVAL comes from a filesystem that has nothing to sync. */
	if (TEMP_FAILURE_RETRY(fsync(fd)) < 0 && errno != EINVAL)
		return last_error();
	return 0;
}

static bool waits_take_sigterm;
static volatile sig_atomic_t has_got_sigterm;

static void note_sigterm(int signal_number)
{
	(void)signal_number;
	has_got_sigterm = true;
}

void waits_end_on_sigterm(void)
{
	/* It is blocked but during a wait, so it cannot come just before one and be missed. */
	sigset_t mask;
	sigemptyset(&mask);
	sigaddset(&mask, SIGTERM);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = note_sigterm }, NULL);
	waits_take_sigterm = true;
}

/* Gives what poll() gives. */
static int poll_for(struct pollfd *fds, size_t count, uint64_t usec)
{
	if (!waits_take_sigterm)
		return poll(fds, count, align_up(usec, MSEC) / MSEC);

	/* A wait that finds a descriptor ready takes no signal, so one without any comes first. */
	sigset_t none;
	sigemptyset(&none);
	if (ppoll(NULL, 0, &(struct timespec){ 0 }, &none) < 0)
		return -1;
	return ppoll(fds, count, &(struct timespec){ .tv_sec = usec / SEC, .tv_nsec = usec % SEC * 1000 }, &none);
}

int fds_wait(struct pollfd *fds, size_t count, uint64_t deadline_usec)
{
	do {
		int ready = poll_for(fds, count, MIN(sub_or_zero(deadline_usec, clock_monotonic()), DAY));
		if (has_got_sigterm) {
			has_got_sigterm = false;
			return -ECANCELED;
		}
		if (ready > 0)
			return 0;
		if (ready < 0 && errno != EINTR)
			return last_error();
	} while (clock_monotonic() < deadline_usec);
	return -ETIMEDOUT;
}

int fd_wait(int fd, short events, uint64_t deadline_usec)
{
	return fds_wait(&(struct pollfd){ .fd = fd, .events = events }, 1, deadline_usec);
}

uint64_t raise_open_files_limit(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);

	/* Going past the hard limit takes CAP_SYS_RESOURCE. */
	struct rlimit wanted = { .rlim_cur = WANTED_OPEN_FILES, .rlim_max = MAX(limit.rlim_max, WANTED_OPEN_FILES) };
	if (limit.rlim_cur < wanted.rlim_cur && setrlimit(RLIMIT_NOFILE, &wanted) < 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ .rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max });
	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

bool file_next_data(int fd, uint64_t limit, uint64_t *start, uint64_t *ret_end)
{
	off_t data = lseek(fd, *start, SEEK_DATA);
	if (data < 0 && errno == ENXIO)
		return false;

	/* Where the filesystem cannot tell, everything is data. */
	*ret_end = limit;
	if (data >= 0) {
		*start = data;
		off_t hole = lseek(fd, data, SEEK_HOLE);
		if (hole > data)
			*ret_end = MIN((uint64_t)hole, limit);
	}
	return *start < limit;
}

uint64_t file_disk_bytes(int dir_fd, const char *name)
{
	struct stat st;
	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		return 0;
	return st.st_blocks * 512;
}

bool file_is_on_tuned_filesystem(int fd)
{
	struct statfs fs;
	return fstatfs(fd, &fs) >= 0 && fs.f_bsize <= (long)BLOCK_BYTES &&
	       (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == XFS_SUPER_MAGIC);
}

int fd_make_foreign(int fd)
{
	if (fd < 0)
		return fd;
	AUTO_CLOSE int old_fd = fd;
	fd = fcntl(old_fd, F_DUPFD_CLOEXEC, FIRST_FOREIGN_FD);
	if (fd < 0)
		return last_error();
	return fd;
}

int open_at(int dir_fd, const char *path, int flags, mode_t mode)
{
	int fd = TEMP_FAILURE_RETRY(openat(dir_fd, path, flags | O_CLOEXEC | O_NOCTTY, mode));
	if (fd < 0)
		return last_error();
	return fd;
}

int open_regular(int dir_fd, const char *name, int flags)
{
	AUTO_CLOSE int fd = open_at(dir_fd, name, flags | O_NOFOLLOW | O_NONBLOCK, 0600);
	if (fd < 0)
		return fd;

	struct stat st;
	if (fstat(fd, &st) < 0)
		return last_error();
	if (!S_ISREG(st.st_mode))
		return -EBADF;
	return TAKE(fd, -1);
}

int reopen(int fd, int flags)
{
	AUTO_FREE char *path = text_format("/proc/self/fd/%d", fd);
	return open_at(AT_FDCWD, path, flags, 0);
}

int open_plain_file(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = open_at(dir_fd, path, O_PATH, 0);
	struct stat st;
	if (fd < 0)
		return fd;
	if (fstat(fd, &st) < 0)
		return last_error();
	if (!S_ISREG(st.st_mode))
		return -EBADF;
	return reopen(fd, O_RDONLY | O_NONBLOCK);
}

FILE *file_open(int dir_fd, const char *path)
{
	int fd = open_at(dir_fd, path, O_RDONLY, 0);
	if (fd < 0)
		return NULL;
	return must(fdopen(fd, "r"));
}

DIR *dir_open(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = open_at(dir_fd, path, O_RDONLY | O_DIRECTORY, 0);
	if (fd < 0)
		return NULL;
	return must(fdopendir(TAKE(fd, -1)));
}

const char *dir_next(DIR *dir)
{
	errno = 0;
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_name[0] != '.')
			return entry->d_name;
	return NULL;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st, (void)type, (void)place;
	return remove(path);
}

void make_parents(int dir_fd, const char *path)
{
	AUTO_FREE char *parents = text_copy(path);
	for (char *slash = strchr(parents, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdirat(dir_fd, parents, 0700);
		*slash = '/';
	}
}

int remove_tree(const char *path)
{
	if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0)
		return last_error();
	return 0;
}

ssize_t read_text(int fd, size_t max_bytes, char **ret)
{
	size_t capacity = MIN(max_bytes, 8 * KIB), length = 0;
	AUTO_FREE char *text = must(malloc(capacity + 1));

	while (length < max_bytes) {
		if (length == capacity) {
			capacity = MIN(max_bytes, capacity * 4);
			text = must(realloc(text, capacity + 1));
		}
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, text + length, capacity - length));
		if (n < 0)
			return last_error();
		if (n == 0)
			break;
		length += n;
	}
	text[length] = '\0';
	*ret = TAKE(text, NULL);
	return length;
}

ssize_t read_text_at(int dir_fd, const char *path, size_t max_bytes, char **ret)
{
	AUTO_CLOSE int fd = open_at(dir_fd, path, O_RDONLY | O_NONBLOCK, 0);
	if (fd < 0)
		return fd;
	return read_text(fd, max_bytes, ret);
}

char *read_line_at(int dir_fd, const char *path)
{
	char *text = NULL;
	ssize_t n = read_text_at(dir_fd, path, PATH_MAX, &text);
	if (n > 0 && text[n - 1] == '\n')
		text[n - 1] = '\0';
	return text;
}

char *read_link_at(int dir_fd, const char *path)
{
	char target[PATH_MAX];
	ssize_t n = readlinkat(dir_fd, path, target, sizeof(target));
	if (n < 0)
		return NULL;
	return must(strndup(target, n));
}

char *read_stat_from(int dir_fd, const char *path, int number)
{
	AUTO_FREE char *line = read_line_at(dir_fd, path);

	/* The second is the name, which may hold anything. */
	const char *field = strrchr(line ?: "", ')');
	for (int i = 2; field && i < number; i++)
		field = text_after(strchrnul(field, ' '), " ");
	return text_copy(field ?: "");
}

int write_text_at(int dir_fd, const char *path, const char *text)
{
	AUTO_CLOSE int fd = open_at(dir_fd, path, O_WRONLY, 0);
	if (fd < 0)
		return fd;
	return write_all(fd, text, strlen(text));
}

int replace_file(int dir_fd, const char *name, const char *text, mode_t mode)
{
	AUTO_FREE char *partial = text_format("%s.partial", name);
	unlinkat(dir_fd, partial, 0);
	AUTO_CLOSE int fd = open_at(dir_fd, partial, O_WRONLY | O_CREAT | O_EXCL, mode);
	if (fd < 0)
		return fd;

	fchmod(fd, mode); /* whatever the umask. The storer may not, and has set its own. */
	int r = write_all(fd, text, strlen(text));
	if (r >= 0)
		r = file_sync(fd);
	if (r >= 0 && renameat(dir_fd, partial, dir_fd, name) < 0)
		r = last_error();
	if (r < 0)
		unlinkat(dir_fd, partial, 0);
	return r;
}

char *path_near_program(const char *relative)
{
	AUTO_FREE char *self = read_link_at(AT_FDCWD, "/proc/self/exe") ?: text_copy("");
	AUTO_FREE char *path = text_format("%.*s%s", (int)(path_basename(self) - self), self, relative);
	return realpath(path, NULL) ?: TAKE(path, NULL);
}

char *path_of_own_program(const char *name)
{
	/* The DaemonSet's listener runs among the node's mounts. Only the path that was executed leads back to its own.
	 */
	const char *executed = (const char *)getauxval(AT_EXECFN);
	if (executed && text_after(executed, "/proc/") && strstr(executed, "/root/"))
		return text_format("%.*s%s", (int)(path_basename(executed) - executed), executed, name);

	AUTO_FREE char *beside = path_near_program(name), *from_bin = text_format(BIN_TO_LIBEXEC "/%s", name);
	if (access(beside, F_OK) == 0)
		return TAKE(beside, NULL);
	return path_near_program(from_bin);
}

char *absolute_path(const char *path)
{
	AUTO_FREE char *folder = getcwd(NULL, 0);
	if (*path == '/' || !folder)
		return text_copy(path);
	return text_format("%s/%s", folder, path);
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');
	if (!slash)
		return path;
	return slash + 1;
}

static uint64_t timestamp_nsec(struct statx_timestamp time)
{
	return time.tv_sec * SEC * 1000 + time.tv_nsec;
}

int file_stamp_take(int fd, struct file_stamp *ret)
{
	struct statx st;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME, &st) < 0)
		return last_error();

	*ret = (struct file_stamp){
		.inode = st.stx_ino,
		.size_bytes = st.stx_size,
		.links = st.stx_nlink,
		.modified_nsec = timestamp_nsec(st.stx_mtime),
		.changed_nsec = timestamp_nsec(st.stx_ctime),
	};
	if (st.stx_mask & STATX_BTIME)
		ret->created_nsec = timestamp_nsec(st.stx_btime);
	return 0;
}

bool file_stamp_holds(const struct file_stamp *earlier, const struct file_stamp *later)
{
	if (later->size_bytes != earlier->size_bytes || later->modified_nsec != earlier->modified_nsec)
		return false;
	/* mtime can be set back, and ctime cannot. But ctime also moves when the file is removed, as by an upgrade. */
	return later->changed_nsec == earlier->changed_nsec || later->links < earlier->links;
}
