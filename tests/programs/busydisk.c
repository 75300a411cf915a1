/*
 * Preloaded, this plays a machine on which O_DIRECT is the faster road although the disk is busy: every other look
 * at a thread's queue finds that no write has ended, and a large buffered write is slow unless it follows such a
 * look. Those that do follow one are counted in /tmp/counter, a file of 8 bytes.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long *counter;
static _Thread_local bool was_told_to_wait;

static __attribute__((constructor)) void set_up(void)
{
	int fd = open("/tmp/counter", O_RDWR);
	counter = mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
long syscall(long number, ...)
{
	long words[6];
	va_list more;
	va_start(more, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(more, long);
	va_end(more);

	if (number == SYS_io_getevents) {
		was_told_to_wait = words[1] == 0 && !was_told_to_wait;
		if (was_told_to_wait)
			return 0;
	}
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

ssize_t pwrite64(int fd, const void *data, size_t length, off_t offset)
{
	if (was_told_to_wait)
		++*counter;
	else if (length >= 128 << 10)
		usleep(200 * 1000);
	return syscall(SYS_pwrite64, fd, data, length, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
