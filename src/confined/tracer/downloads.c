/* A folder that nobody has locked has lost its tracer. */
#include "tracer/downloads.h"

#include <glob.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/text.h"

#define FOLDER_PREFIX "/tmp/corecatch-debuginfod."

static int open_and_lock(const char *path)
{
	struct stat folder;
	AUTO_CLOSE int fd = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
	if (fstat(fd, &folder) < 0 || folder.st_uid != geteuid() || flock(fd, LOCK_EX | LOCK_NB) < 0)
		return -EBUSY;
	return TAKE(fd, -1);
}

char *downloads_make_folder(void)
{
	AUTO_FREE char *path = text_copy(FOLDER_PREFIX "XXXXXX");
	if (!mkdtemp(path))
		return NULL;
	open_and_lock(path); /* the descriptor stays open */
	return TAKE(path, NULL);
}

void downloads_remove_abandoned(void)
{
	AUTO(globfree) glob_t found = { 0 };
	glob(FOLDER_PREFIX "*", 0, NULL, &found);
	FOREACH_N(path, found.gl_pathv, found.gl_pathc) {
		AUTO_CLOSE int fd = open_and_lock(*path);
		if (fd >= 0)
			remove_tree(*path);
	}
}
