/* The command's own folders: its cache, and a temporary one. */
#include "cli/cache.h"

#include "base/io.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "store/catalog.h"

char *cache_path(const char *name)
{
	const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	char *path = NULL;
	if (!is_empty(base))
		path = absolute_path(base);
	else if (!is_empty(home))
		path = text_format("%s/.cache", home);
	if (path)
		text_append(&path, "/corecatch/%s", name);
	return path;
}

static char *own_index_path(const struct store *store)
{
	AUTO_FREE char *name = text_format("index-%016" PRIx64, hash_text(store->path));
	return cache_path(name);
}

int own_index_open(const struct store *store)
{
	AUTO_FREE char *path = own_index_path(store);
	if (!path)
		return -ENOENT;
	return open_regular(AT_FDCWD, path, O_RDONLY);
}

void own_index_renew(const struct store *store)
{
	AUTO_FREE char *path = own_index_path(store);
	if (!path)
		return;
	make_parents(AT_FDCWD, path);

	/* Two commands may write it at once, or one may be interrupted. Each block's checksum tells what is left. */
	AUTO_FREE char *partial = partial_name(path);
	AUTO_CLOSE int fd = open_at(AT_FDCWD, partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
	AUTO_CLOSE int old_fd = own_index_open(store);
	if (fd >= 0 && (catalog_make_index(store, old_fd, sink_from_fd(&fd)) != 0 || rename(partial, path) < 0))
		unlink(partial);
}

/* A private folder for the length of one command. */

/* The later ones are often in memory, but in a container they may be all that can be written. */
static const char *scratch_parent(void)
{
	static const char *const folders[] = { "/var/tmp", "/tmp", "/dev/shm" };
	const char *wanted = getenv("TMPDIR");
	if (wanted && *wanted == '/')
		return wanted;
	FOREACH(folder, folders)
		if (access(*folder, W_OK) >= 0)
			return *folder;
	return "/tmp";
}

int scratch_make(struct scratch *scratch)
{
	const char *parent = scratch_parent();
	const char *unfit = strpbrk(parent, "\n\"\\:`");
	if (unfit)
		return fail(EXIT_FAILURE, "TMPDIR holds a '%c', which a debugger cannot take in a path", *unfit);

	interrupts_defer();
	AUTO_FREE char *name = text_format("%s/corecatch-debug.XXXXXX", parent);
	if (mkdtemp(name)) {
		scratch->path = TAKE(name, NULL);
		scratch->fd = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	if (scratch->fd < 0)
		return fail(EXIT_FAILURE, "no folder can be made in %s: %m", parent);
	return 0;
}

void scratch_remove(struct scratch *scratch)
{
	fd_close(&scratch->fd);
	if (scratch->path)
		remove_tree(scratch->path);
	free(TAKE(scratch->path, NULL));
}
