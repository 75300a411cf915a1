/*
 * fuseserver MOUNTPOINT [FUSE-OPTION...]: serves one file, maps it as if it were a library, and crashes with none of it
 * in memory. With HANGS set it only serves the file, and hangs for good when its second MiB is read.
 */
#define FUSE_USE_VERSION 31
#include <elf.h>
#include <err.h>
#include <fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILE_BYTES (4 << 20)

static int get_attributes(const char *path, struct stat *st, struct fuse_file_info *info)
{
	(void)info;
	*st = (struct stat){ .st_mode = strcmp(path, "/") == 0 ? S_IFDIR | 0755 : S_IFREG | 0755,
		             .st_nlink = 1,
		             .st_size = FILE_BYTES };
	return 0;
}

static int read_file(const char *path, char *buffer, size_t length, off_t offset, struct fuse_file_info *info)
{
	(void)path, (void)info;
	memset(buffer, 'x', length);
	if (getenv("HANGS") && offset == 0)
		memcpy(buffer, ELFMAG, SELFMAG); // NOLINT(bugprone-not-null-terminated-result)
	while (getenv("HANGS") && offset >> 20 == 1)
		pause();
	return length;
}

static void *serve(void *fuse)
{
	fuse_loop(fuse);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = { .getattr = get_attributes, .read = read_file };
	/* libfuse takes the first word for the program's name. */
	struct fuse *fuse =
		fuse_new(&(struct fuse_args)FUSE_ARGS_INIT(argc - 1, argv + 1), &operations, sizeof(operations), NULL);
	if (argc < 2 || !fuse || fuse_mount(fuse, argv[1]) != 0 ||
	    pthread_create(&(pthread_t){ 0 }, NULL, serve, fuse) != 0)
		errx(2, "cannot mount");

	while (getenv("HANGS"))
		pause();

	char path[4096];
	snprintf(path, sizeof(path), "%s/file", argv[1]);
	int fd = open(path, O_RDONLY);
	if (mmap(NULL, FILE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		err(2, "mmap");
	abort();
}
