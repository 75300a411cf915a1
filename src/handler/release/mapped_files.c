/* Goes through the mapped files. A kind of mapping that is not named here as harmless means a hold. */
#include "handler/release/mapped_files.h"

#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "handler/release/filesystems.h"
#include "handler/release/lingering.h"

#define MAX_MAPPED_FILES 4096

struct survey {
	const struct process *process;
	const struct modules *modules;
	struct limits *limits;
	uint64_t memory_bytes;
	dev_t kernel_tmpfs;

	const struct mapping **seen;
	size_t seen_count;
	uint64_t *harmless_mounts;
	size_t harmless_count;
};

/* The loader opens a program and its libraries itself, and locks none of them. */
static bool is_in_module(const struct modules *modules, const struct mapping *mapping)
{
	size_t index = range_search(modules->items, modules->count, sizeof(struct module), mapping->memory.start);
	return index < modules->count && range_has(modules->items[index].memory, mapping->memory.start) &&
	       !mapping->shared;
}

static enum hold_reason check_mount_once(struct survey *survey, int fd, const struct statx *file)
{
	FOREACH_N(id, survey->harmless_mounts, survey->harmless_count)
		if (*id == file->stx_mnt_id)
			return HOLD_NONE;

	enum hold_reason reason = filesystem_check(survey->process, fd, file);
	if (reason == HOLD_NONE)
		*APPEND(survey->harmless_mounts, survey->harmless_count) = file->stx_mnt_id;
	return reason;
}

static enum hold_reason check_file(struct survey *survey, const struct mapping *mapping)
{
	AUTO_FREE char *link = mapping_link(mapping);
	AUTO_CLOSE int fd = open_at(survey->process->dir_fd, link, O_PATH, 0);
	struct statx file;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_MNT_ID, &file) < 0)
		return HOLD_UNKNOWN_FILESYSTEM;
	/* The only device among these is /dev/zero, which stands for anonymous memory. */
	if (S_ISCHR(file.stx_mode))
		return HOLD_NONE;

	/* One mapping keeps all of a file alive, however little of it the process has touched. */
	uint64_t bytes = file.stx_blocks * 512;
	if (mapping_is_shared_memory(mapping))
		survey->memory_bytes += bytes;
	if (mapping->device == survey->kernel_tmpfs)
		return HOLD_NONE;

	enum hold_reason reason = check_mount_once(survey, fd, &file);
	if (reason != HOLD_NONE)
		return reason;
	bool has_name = file.stx_nlink > 0;
	if (has_name && !is_in_module(survey->modules, mapping) && lock_may_linger(survey->process, mapping))
		return HOLD_LOCK;

	struct statvfs filesystem;
	if (fstatvfs(fd, &filesystem) < 0 || !(filesystem.f_flag & ST_RDONLY))
		limits_add_file(survey->limits, fd, makedev(file.stx_dev_major, file.stx_dev_minor), bytes);
	return HOLD_NONE;
}

static enum hold_reason check_mapping(struct survey *survey, const struct mapping *mapping)
{
	switch (mapping->backing) {
	case BACKING_ANONYMOUS:
	case BACKING_KERNEL:
		return HOLD_NONE;
	case BACKING_FILE:
	case BACKING_SHARED_MEMORY:
		return check_file(survey, mapping);
	case BACKING_SYSV:
		if (attachment_may_linger(survey->process, mapping))
			return HOLD_SYSV;
		return check_file(survey, mapping);
	case BACKING_RING:
		if (ring_may_linger(survey->process, mapping))
			return HOLD_RING;
		return HOLD_NONE;
	case BACKING_HUGE_ANONYMOUS:
	case BACKING_HUGE_FILE:
		return HOLD_HUGE_PAGES;
	case BACKING_REMOTE:
		return HOLD_REMOTE_FILE;
	default:
		return HOLD_DEVICE;
	}
}

/* A file's mappings nearly always lie side by side, so the search starts at the last one. */
static bool was_seen(const struct survey *survey, const struct mapping *mapping)
{
	for (size_t i = survey->seen_count; i-- > 0;) {
		const struct mapping *seen = survey->seen[i];
		if (mapping_has_same_file(seen, mapping) && seen->backing == mapping->backing &&
		    is_in_module(survey->modules, seen) == is_in_module(survey->modules, mapping))
			return true;
	}
	return false;
}

enum hold_reason mapped_files_check(const struct process *process, const struct modules *modules, struct limits *limits,
                                    uint64_t *ret_memory_bytes)
{
	struct survey survey = {
		.process = process, .modules = modules, .limits = limits, .kernel_tmpfs = kernel_tmpfs_device()
	};
	enum hold_reason reason = HOLD_NONE;
	for (size_t i = 0; i < process->maps.count && reason == HOLD_NONE; i++) {
		const struct mapping *mapping = &process->maps.items[i];
		if (mapping->device == 0 || was_seen(&survey, mapping))
			continue;
		*APPEND(survey.seen, survey.seen_count) = mapping;
		reason = HOLD_MANY_FILES;
		if (survey.seen_count <= MAX_MAPPED_FILES)
			reason = check_mapping(&survey, mapping);
	}
	free(survey.seen);
	free(survey.harmless_mounts);
	*ret_memory_bytes = survey.memory_bytes;
	return reason;
}
