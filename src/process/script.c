/* Of a long file only the two ends are read, since a process is held meanwhile. A jar lists its members' checksums
 * there. */
#include "process/script.h"

#include "base/io.h"
#include "base/text.h"

#define END_BYTES (64 * KIB)

char *script_identify(int fd, uint64_t started_usec)
{
	struct stat file;
	if (fstat(fd, &file) < 0 || file.st_mtim.tv_sec * SEC + file.st_mtim.tv_nsec / 1000 > started_usec)
		return NULL;

	size_t length = MIN((uint64_t)file.st_size, 2 * END_BYTES), half = length / 2;
	AUTO_FREE char *ends = must(malloc(length + 1));
	if (pread_exact(fd, ends, half, 0) < 0 ||
	    pread_exact(fd, ends + half, length - half, file.st_size - (length - half)) < 0)
		return NULL;
	return text_format("%016" PRIx64, hash_bytes(HASH_START + file.st_size, ends, length));
}
