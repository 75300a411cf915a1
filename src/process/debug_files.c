/* The paths are the usual ones, by build ID and by the binary's own path. Nothing in the files is read. */
#include "process/debug_files.h"

#include "base/io.h"
#include "boundary/core.h"

#define FOLDER "/usr/lib/debug"
#define MAX_MODULES 256U
#define MAX_FILES 64

struct search {
	int root_fd;
	struct stat ours; /* this machine's folder */
	bool has_own_folder;
	struct text_list paths;
	struct modules found;
};

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool sees_our_files(const struct process *process)
{
	struct statx theirs, ours;
	AUTO_FREE char *their_mounts = read_link_at(process->dir_fd, "ns/mnt"),
		       *our_mounts = read_link_at(AT_FDCWD, "/proc/self/ns/mnt");
	return streq(their_mounts, our_mounts) &&
	       statx(process->dir_fd, "root", AT_STATX_DONT_SYNC, STATX_INO, &theirs) >= 0 &&
	       statx(AT_FDCWD, "/", 0, STATX_INO, &ours) >= 0 && theirs.stx_ino == ours.stx_ino;
}

static void look_for_folder(void *context)
{
	struct search *search = context;
	struct stat theirs;
	AUTO_CLOSE int fd = open_below(search->root_fd, FOLDER);
	search->has_own_folder = fstat(fd, &theirs) >= 0 && !is_same_file(&theirs, &search->ours);
}

/* A folder is entered so many levels deep. */
static void open_path(struct search *search, const char *path, int depth)
{
	struct stat file;
	AUTO_CLOSE int fd = open_below(search->root_fd, path);
	if (fstat(fd, &file) < 0 || search->found.count == MAX_FILES)
		return;
	if (S_ISDIR(file.st_mode) && depth > 0) {
		AUTO_DIR DIR *dir = dir_open(fd, ".");
		for (const char *name; dir && search->found.count < MAX_FILES && (name = dir_next(dir));) {
			AUTO_FREE char *inner = text_format("%s/%s", path, name);
			open_path(search, inner, depth - 1);
		}
	}

	AUTO_CLOSE int readable_fd = -1;
	if (S_ISREG(file.st_mode))
		readable_fd = reopen(fd, O_RDONLY | O_NONBLOCK);
	if (readable_fd >= 0)
		*APPEND(search->found.items, search->found.count) =
			(struct module){ .path = text_copy(path), .fd = TAKE(fd, -1) };
}

static void open_paths(void *context)
{
	struct search *search = context;
	FOREACH_N(path, search->paths.items, search->paths.count)
		open_path(search, *path, 0);
	/* Packages keep here what their debug files share. */
	if (search->found.count > 0)
		open_path(search, FOLDER "/.dwz", 2);
}

static void add_paths(struct text_list *paths, const struct process *process, const struct module *module,
                      struct reader *reader)
{
	struct first_page page;
	AUTO_FREE char *id = NULL;
	if (module->code->backing != BACKING_REMOTE &&
	    pread_exact(process->mem_fd, page.bytes, BLOCK_BYTES, module->memory.start) >= 0)
		id = build_id_ask(reader, &page);
	if (id)
		text_list_add(paths, FOLDER "/.build-id/%.2s/%s.debug", id, id + strlen("00"));
	text_list_add(paths, FOLDER "%s.debug", module->path);
}

void debug_files_open(struct modules *ret, const struct process *process, const struct modules *modules,
                      struct file_rights rights, struct reader *reader)
{
	if (sees_our_files(process))
		return;
	struct search *search = must(calloc(1, sizeof(*search)));
	search->root_fd = open_at(process->dir_fd, "root", O_PATH, 0);
	stat(FOLDER, &search->ours);
	if (!run_as_user(rights, look_for_folder, search))
		return;

	if (search->has_own_folder) {
		FOREACH_N(module, modules->items, MIN(modules->count, MAX_MODULES))
			add_paths(&search->paths, process, module, reader);
		if (!run_as_user(rights, open_paths, search))
			return;
	}
	*ret = search->found;
	fd_close(&search->root_fd);
	text_list_free(&search->paths);
	free(search);
}
