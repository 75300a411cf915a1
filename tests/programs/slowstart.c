/* Preloaded, this delays one write past the first MiB of a file, so that a capture turns to O_DIRECT anywhere. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/types.h>
#include <unistd.h>

static void delay(void)
{
	usleep(900 * 1000);
}

/* The other threads wait too. */
static void delay_once(size_t length, off_t offset)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (offset >= 1 << 20 && (offset | length) % 4096 == 0)
		pthread_once(&once, delay);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite64(int fd, const void *data, size_t length, off_t offset)
{
	delay_once(length, offset);
	return ((typeof(&pwrite64))dlsym(RTLD_NEXT, "pwrite64"))(fd, data, length, offset);
}

ssize_t splice(int from, loff_t *from_offset, int to, loff_t *to_offset, size_t length, unsigned flags)
{
	if (to_offset)
		delay_once(length, *to_offset);
	return ((typeof(&splice))dlsym(RTLD_NEXT, "splice"))(from, from_offset, to, to_offset, length, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
