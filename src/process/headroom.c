/* The limits of memory that a process is under, and the room below each. */
#include "process/headroom.h"

#include "base/io.h"
#include "base/text.h"
#include "process/cgroup.h"

struct limit_files {
	bool is_version_1;
	const char *limit, *usage;
};

static const struct limit_files all_limit_files[] = {
	{ .limit = "memory.max", .usage = "memory.current" },
	/* Past this one nothing is killed, but a successor would crawl. */
	{ .limit = "memory.high", .usage = "memory.current" },
	{ .is_version_1 = true, .limit = "memory.limit_in_bytes", .usage = "memory.usage_in_bytes" },
	{ .is_version_1 = true, .limit = "memory.memsw.limit_in_bytes", .usage = "memory.memsw.usage_in_bytes" },
};

/* A cgroup without a limit says "max", which gives UNLIMITED. */
static int read_number(int dir_fd, const char *name, uint64_t *ret)
{
	AUTO_FREE char *text = NULL;
	ssize_t n = read_text_at(dir_fd, name, KIB, &text);
	if (n < 0)
		return n;
	*ret = UNLIMITED;
	text_to_number(text_trim(text), ret);
	return 0;
}

static int read_meminfo(const char *key, uint64_t *ret_bytes)
{
	AUTO_FREE char *text = NULL;
	ssize_t n = read_text_at(AT_FDCWD, "/proc/meminfo", 16 * KIB, &text);
	if (n < 0)
		return n;
	*ret_bytes = known_or(text_field_number(text, key), 0) * KIB;
	return 0;
}

static int add_limit(struct memory_limits *limits, int cgroup_root_fd, const char *folder,
                     const struct limit_files *files)
{
	AUTO_CLOSE int dir_fd = open_at(cgroup_root_fd, folder, O_PATH | O_DIRECTORY, 0);
	struct stat st;
	if (dir_fd < 0)
		return dir_fd;
	if (fstat(dir_fd, &st) < 0)
		return last_error();

	/* The file is missing where the memory controller is off. */
	uint64_t bytes = UNLIMITED;
	int r = read_number(dir_fd, files->limit, &bytes);
	if (r < 0 && r != -ENOENT)
		return r;
	if (bytes < CGROUP_NO_LIMIT_BYTES)
		*APPEND(limits->items, limits->count) = (struct memory_limit){
			.files = files, .dir_fd = TAKE(dir_fd, -1), .cgroup_id = st.st_ino, .bytes = bytes
		};
	return 0;
}

int memory_limits_open(struct memory_limits *ret, const char *cgroups, int cgroup_root_fd)
{
	AUTO(memory_limits_close) struct memory_limits limits = { 0 };
	struct memory_limit *machine = APPEND(limits.items, limits.count);
	machine->dir_fd = -1;
	int r = read_meminfo("MemTotal:", &machine->bytes);

	bool is_version_1 = false;
	AUTO_FREE char *folder = cgroup_memory_folder(cgroups, &is_version_1);
	/* The root has no limit of its own, and a machine without cgroups has nothing else. */
	for (char *end = folder + strlen(folder); end && r >= 0; end = strrchr(folder, '/')) {
		*end = '\0';
		FOREACH(files, all_limit_files)
			if (r >= 0 && files->is_version_1 == is_version_1 && !streq(folder, ".") &&
			    !streq(folder, "./"))
				r = add_limit(&limits, cgroup_root_fd, folder, files);
	}
	if (r >= 0)
		*ret = TAKE(limits, (struct memory_limits){ 0 });
	return r;
}

void memory_limits_close(struct memory_limits *limits)
{
	FOREACH_N(limit, limits->items, limits->count)
		fd_close(&limit->dir_fd);
	free(limits->items);
	*limits = (struct memory_limits){ 0 };
}

static uint64_t sum_fields(const char *text, const char *first, const char *second)
{
	return add_or_max(known_or(text_field_number(text, first), 0), known_or(text_field_number(text, second), 0));
}

/* Shared memory is on neither of these two lists, which is right: it cannot be dropped. */
static uint64_t clean_cache_bytes(const struct memory_limit *limit)
{
	AUTO_FREE char *stat = NULL;
	read_text_at(limit->dir_fd, "memory.stat", 16 * KIB, &stat);
	if (limit->files->is_version_1)
		return sub_or_zero(sum_fields(stat, "total_inactive_file ", "total_active_file "),
		                   sum_fields(stat, "total_dirty ", "total_writeback "));
	return sub_or_zero(sum_fields(stat, "inactive_file ", "active_file "),
	                   sum_fields(stat, "file_dirty ", "file_writeback "));
}

int memory_limit_room(const struct memory_limit *limit, uint64_t *ret_bytes)
{
	if (!limit->files)
		return read_meminfo("MemAvailable:", ret_bytes);

	uint64_t limit_bytes = 0, used_bytes = 0;
	int r = read_number(limit->dir_fd, limit->files->limit, &limit_bytes);
	if (r >= 0)
		r = read_number(limit->dir_fd, limit->files->usage, &used_bytes);
	if (r >= 0)
		*ret_bytes = sub_or_zero(limit_bytes, sub_or_zero(used_bytes, clean_cache_bytes(limit)));
	return r;
}
