/* The paths are the usual ones, by build ID and by the binary's own path. Nothing in the files is read. */
#include "process/debug_files.h"

#include "base/io.h"
#include "boundary/core.h"

#define FOLDER "/usr/lib/debug"
#define MAX_MODULES 256U
#define MAX_FILES 64

static bool sees_our_files(const struct process *process)
{
	struct statx theirs, ours;
	AUTO_FREE char *their_mounts = read_link_at(process->dir_fd, "ns/mnt"),
		       *our_mounts = read_link_at(AT_FDCWD, "/proc/self/ns/mnt");
	return streq(their_mounts, our_mounts) &&
	       statx(process->dir_fd, "root", AT_STATX_DONT_SYNC, STATX_INO, &theirs) >= 0 &&
	       statx(AT_FDCWD, "/", 0, STATX_INO, &ours) >= 0 && theirs.stx_ino == ours.stx_ino;
}

/* Both errands have the process's root. This one says something if the folder is there, and is not this machine's. */
static void look_for_folder(const struct errand *errand)
{
	struct stat theirs, ours = { 0 };
	AUTO_CLOSE int fd = open_below(errand->fds[0], FOLDER);
	stat(FOLDER, &ours);
	if (fstat(fd, &theirs) >= 0 && (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino))
		errand_give(FOLDER, -1);
}

/* A folder is entered so many levels deep. */
static void give_path(int root_fd, const char *path, int depth, size_t *count)
{
	struct stat file;
	AUTO_CLOSE int fd = open_below(root_fd, path);
	if (fstat(fd, &file) < 0 || *count == MAX_FILES)
		return;
	if (S_ISDIR(file.st_mode) && depth > 0) {
		AUTO_DIR DIR *dir = dir_open(fd, ".");
		for (const char *name; dir && *count < MAX_FILES && (name = dir_next(dir));) {
			AUTO_FREE char *inner = text_format("%s/%s", path, name);
			give_path(root_fd, inner, depth - 1, count);
		}
	}

	AUTO_CLOSE int readable_fd = -1;
	if (S_ISREG(file.st_mode))
		readable_fd = reopen(fd, O_RDONLY | O_NONBLOCK);
	if (readable_fd >= 0) {
		errand_give(path, fd);
		++*count;
	}
}

static void give_paths(const struct errand *errand)
{
	const struct text_list *paths = errand->context;
	size_t count = 0;
	FOREACH_N(path, paths->items, paths->count)
		give_path(errand->fds[0], *path, 0, &count);
	/* Packages keep here what their debug files share. */
	if (count > 0)
		give_path(errand->fds[0], FOLDER "/.dwz", 2, &count);
}

static void take_file(struct message *message, void *context)
{
	struct modules *files = context;
	*APPEND(files->items, files->count) =
		(struct module){ .path = TAKE(message->bytes, NULL), .fd = TAKE(message->fds[0], -1) };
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
	AUTO_CLOSE int root_fd = open_at(process->dir_fd, "root", O_PATH, 0);
	struct errand errand = { .rights = rights, .fds = { root_fd, -1 }, .work = look_for_folder };
	AUTO_FREE char *own_folder = errand_run_for_text(errand);
	if (!own_folder)
		return;

	AUTO(text_list_free) struct text_list paths = { 0 };
	FOREACH_N(module, modules->items, MIN(modules->count, MAX_MODULES))
		add_paths(&paths, process, module, reader);
	errand.work = give_paths;
	errand.context = &paths;
	errand_run(errand, take_file, ret);
}
