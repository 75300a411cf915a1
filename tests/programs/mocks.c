/*
 * Preloaded, this stands in for systems that the tests cannot have.
 *
 *   MOCK_ZFS=FILE    Filesystems are ZFS, as its zfs_statvfs() and zpl_fallocate_common() have it: the free blocks
 *                    are the number in the file, which the test renews for each transaction group, and fallocate()
 *                    reserves nothing.
 *   MOCK_LINUX=6.17  A pidfd tells no signal. With 6.19 it does, and struct pidfd_info ends with a mask at offset 72.
 */
#undef _FILE_OFFSET_BITS
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define ZFS_MAGIC 0x2fc12fc1
#define INFO_COREDUMP_SIGNAL (1 << 6)

static const volatile uint64_t *zfs_free_blocks;

static __attribute__((constructor)) void set_up(void)
{
	const char *path = getenv("MOCK_ZFS");
	if (!path)
		return;
	int fd = open(path, O_RDONLY);
	zfs_free_blocks = mmap(NULL, sizeof(uint64_t), PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int fstatfs64(int fd, struct statfs64 *ret)
{
	int result = syscall(SYS_fstatfs, fd, ret);
	if (zfs_free_blocks) {
		ret->f_type = ZFS_MAGIC;
		ret->f_bavail = ret->f_bfree = *zfs_free_blocks;
	}
	return result;
}

int fallocate64(int fd, int mode, off64_t offset, off64_t length)
{
	struct stat file;
	if (!zfs_free_blocks || (mode & FALLOC_FL_PUNCH_HOLE))
		return syscall(SYS_fallocate, fd, mode, offset, length);
	if (mode == 0 && fstat(fd, &file) == 0 && file.st_size < offset + length)
		return ftruncate(fd, offset + length);
	return 0;
}

int ioctl(int fd, unsigned long command, ...)
{
	va_list more;
	va_start(more, command);
	uint64_t *info = va_arg(more, uint64_t *);
	va_end(more);

	int result = syscall(SYS_ioctl, fd, command, info);
	const char *version = getenv("MOCK_LINUX");
	if (!version || _IOC_TYPE(command) != 0xff || _IOC_NR(command) != 11)
		return result;

	size_t known_bytes = 80;
	if (strcmp(version, "6.17") == 0) {
		info[0] &= ~INFO_COREDUMP_SIGNAL;
		known_bytes = 68;
	} else if (_IOC_SIZE(command) >= 80) {
		info[9] = 0x7f;
	}
	if (_IOC_SIZE(command) > known_bytes)
		memset((char *)info + known_bytes, 0, _IOC_SIZE(command) - known_bytes);
	return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
