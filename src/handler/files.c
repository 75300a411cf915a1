/* No filesystem's server is asked here. */
#include "handler/files.h"

#include "base/io.h"
#include "handler/release/filesystems.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* A service does not wait for the store, and a file's server may be the very process that is held. */
#define BRIEF_PATIENCE_USEC SEC
/* Up to this size, a copy in memory takes less time than the start of the storer. */
#define MAX_COPIED_BYTES (2 * MIB)

void process_files_open(struct process_files *files, const struct process *process)
{
	modules_open(&files->modules, process);
	files->proofs = modules_prove(&files->modules, process, process_auxv(process, AT_ENTRY));
	files->is_urgent = must(calloc(files->modules.count + 1, sizeof(bool)));
}

static bool is_same_file(const struct statx *a, const struct statx *b)
{
	return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major && a->stx_dev_minor == b->stx_dev_minor;
}

/* A service may see the root filesystem through a mount of its own. The file is then opened anew through ours. */
static bool move_to_root_mount(struct module *module, const struct statx *file, const struct statx *root)
{
	if ((file->stx_mask & STATX_MNT_ID) && file->stx_mnt_id == root->stx_mnt_id)
		return true;

	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int fd = syscall(SYS_openat2, AT_FDCWD, module->path, &how, sizeof(how));
	struct statx found;
	if (statx(fd, "", AT_EMPTY_PATH, STATX_INO, &found) < 0 || !is_same_file(file, &found))
		return false;
	SWAP(module->fd, fd);
	return true;
}

/* The kernel forbids writes to a running executable, so the copy is the file that ran. */
static bool copy_small_executable(struct module *module, struct module_proof *proof)
{
	if (!proof->is_proved || proof->stamp.size_bytes > MAX_COPIED_BYTES || module->code->backing == BACKING_REMOTE)
		return false;
	AUTO_CLOSE int file_fd = reopen(module->fd, O_RDONLY | O_NONBLOCK),
		       fd = memfd_create("executable", MFD_CLOEXEC);
	struct file_stamp now, of_copy;
	if (sendfile(fd, file_fd, NULL, MAX_COPIED_BYTES) != (ssize_t)proof->stamp.size_bytes ||
	    file_stamp_take(file_fd, &now) < 0 || !file_stamp_holds(&proof->stamp, &now) ||
	    file_stamp_take(fd, &of_copy) < 0)
		return false;
	proof->stamp = of_copy;
	proof->is_copy = true;
	SWAP(module->fd, fd);
	return true;
}

void process_files_find_urgent(struct process_files *files, const struct process *process, bool is_service)
{
	struct statx root = { 0 }, file;
	statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root);
	uint64_t harmless_mount = UNKNOWN;
	for (size_t i = 0; i < files->modules.count; i++) {
		struct module *module = &files->modules.items[i];
		if (statx(module->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &file) < 0)
			continue;
		bool may_be_overwritten = !is_service && range_has(module->memory, process_auxv(process, AT_ENTRY));
		if (may_be_overwritten && copy_small_executable(module, &files->proofs[i]))
			continue;
		if (!may_be_overwritten &&
		    (file.stx_mnt_id == harmless_mount || move_to_root_mount(module, &file, &root)))
			continue;
		bool is_remote = module->code->backing == BACKING_REMOTE;
		if (is_service && !is_remote && filesystem_check(process, module->fd, &file) == HOLD_NONE) {
			harmless_mount = file.stx_mnt_id;
			continue;
		}

		files->is_urgent[i] = true;
		if (is_service || is_remote)
			files->patience_usec = BRIEF_PATIENCE_USEC;
		else if (files->patience_usec == 0)
			files->patience_usec = UNLIMITED;
	}
}

static void drop_least_needed(struct modules *modules, struct reader *reader, int stacks_fd)
{
	AUTO(ranges_free) struct ranges ranges = { 0 };
	FOREACH_N(module, modules->items, modules->count)
		ranges_add(&ranges, module->memory);
	struct request request = { 0 };
	if (stacks_fd >= 0)
		request.file = &stacks_fd;
	AUTO_FREE size_t *order = files_rank(reader, request, &ranges);
	for (size_t rank = BINARIES_MAX; rank < modules->count; rank++) {
		fd_close(&modules->items[order[rank]].fd);
		modules->items[order[rank]].fd = TOO_MANY_FILES;
	}
}

void process_files_hand_over(struct process_files *files, struct storer *storer, struct handed_setup setup,
                             struct reader *reader, int stacks_fd)
{
	if (files->modules.count > BINARIES_MAX)
		drop_least_needed(&files->modules, reader, stacks_fd);

	AUTO_FREE struct handed_file *handed = NULL;
	AUTO(text_list_free) struct text_list paths = { 0 };
	for (size_t i = 0; i < files->modules.count; i++) {
		const struct module *module = &files->modules.items[i];
		*APPEND(handed, setup.file_count) =
			(struct handed_file){ .fd = module->fd,
			                      .memory = module->memory,
			                      .proof = files->proofs[i],
			                      .is_urgent = files->is_urgent[i],
			                      .may_hang = module->code->backing == BACKING_REMOTE };
		text_list_add(&paths, "%s", module->path);
	}
	FOREACH_N(file, files->debug_files.items, files->debug_files.count) {
		struct module_proof proof = { .is_proved = true };
		proof.error = file_stamp_take(file->fd, &proof.stamp);
		*APPEND(handed, setup.file_count) =
			(struct handed_file){ .fd = file->fd, .proof = proof, .may_hang = true };
		text_list_add(&paths, "%s", file->path);
	}
	storer_start(storer, setup, handed, &paths);
	process_files_close(files);
}

void process_files_close(struct process_files *files)
{
	modules_close(&files->modules);
	modules_close(&files->debug_files);
	free(TAKE(files->proofs, NULL));
	free(TAKE(files->is_urgent, NULL));
}
