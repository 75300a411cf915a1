/* The limits that a process is under, and the room below each. */
#include "process/room_limits.h"

#include <ctype.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/text.h"

/* A cgroup's ID is its inode number. These lie apart from the small numbers that most of those are. */
#define MACHINE_ID 0
#define COMMIT_ID 0x3fffff
#define FILESYSTEM_IDS 0x200000
#define NODES_IDS 0x1f0000

#define NODES_FOLDER "/sys/devices/system/node"
#define MAX_NODES 64

struct cgroup_files {
	bool is_version_1;
	const char *limit, *usage;
};

static const struct cgroup_files all_cgroup_files[] = {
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

/* It takes over the limit's descriptor. Under a limit that is there already, the needs add up. */
static void add_limit(struct limits *limits, struct room_limit limit)
{
	FOREACH_N(known, limits->items, limits->count) {
		if (known->kind == limit.kind && known->id == limit.id && known->files == limit.files) {
			known->needed_bytes = add_or_max(known->needed_bytes, limit.needed_bytes);
			fd_close(&limit.fd);
			return;
		}
	}
	*APPEND(limits->items, limits->count) = limit;
}

static int add_cgroup(struct limits *limits, int cgroup_root_fd, const char *folder, struct room_limit limit)
{
	AUTO_CLOSE int dir_fd = open_at(cgroup_root_fd, folder, O_PATH | O_DIRECTORY, 0);
	struct stat st;
	if (dir_fd < 0)
		return dir_fd;
	if (fstat(dir_fd, &st) < 0)
		return last_error();

	/* The file is missing where the memory controller is off. */
	limit.bytes = UNLIMITED;
	int r = read_number(dir_fd, limit.files->limit, &limit.bytes);
	if (r < 0 && r != -ENOENT)
		return r;
	if (limit.bytes < CGROUP_NO_LIMIT_BYTES) {
		limit.id = st.st_ino;
		limit.fd = TAKE(dir_fd, -1);
		add_limit(limits, limit);
	}
	return 0;
}

int limits_add_memory(struct limits *limits, const char *cgroups, int cgroup_root_fd, uint64_t needed_bytes)
{
	struct room_limit machine = { .kind = LIMIT_MACHINE, .id = MACHINE_ID, .needed_bytes = needed_bytes, .fd = -1 };
	int r = read_meminfo("MemTotal:", &machine.bytes);
	add_limit(limits, machine);

	bool is_version_1 = false;
	AUTO_FREE char *folder = cgroup_memory_folder(cgroups, &is_version_1);
	for (char *end = folder + strlen(folder); end; end = strrchr(folder, '/')) {
		*end = '\0';
		/* The top has a limit only in a container, and a machine without cgroups lacks it. */
		bool is_top = streq(folder, ".") || streq(folder, "./");
		FOREACH(files, all_cgroup_files) {
			struct room_limit limit = { .kind = LIMIT_CGROUP,
				                    .needed_bytes = needed_bytes,
				                    .files = files };
			int added = 0;
			if (files->is_version_1 == is_version_1 && !streq(folder, "./"))
				added = add_cgroup(limits, cgroup_root_fd, folder, limit);
			if (added < 0 && !is_top)
				r = added;
		}
	}
	return r;
}

int limits_add_memory_of(struct limits *limits, int process_fd, uint64_t needed_bytes)
{
	AUTO_FREE char *cgroups = NULL;
	AUTO_CLOSE int root_fd = open_at(AT_FDCWD, CGROUP_ROOT, O_PATH | O_DIRECTORY, 0);
	ssize_t n = read_text_at(process_fd, "cgroup", 64 * KIB, &cgroups);
	if (n < 0)
		return n;
	return limits_add_memory(limits, cgroups, root_fd, needed_bytes);
}

uint64_t process_memory_limit(int process_fd)
{
	AUTO(limits_close) struct limits limits = { 0 };
	limits_add_memory_of(&limits, process_fd, 0);
	uint64_t least = UNLIMITED;
	FOREACH_N(limit, limits.items, limits.count)
		if (limit->kind == LIMIT_CGROUP && !streq(limit->files->limit, "memory.high"))
			least = MIN(least, limit->bytes);
	return least;
}

/* Takes a list such as "0-1,3", or NULL. */
static uint64_t parse_nodes(const char *list)
{
	uint64_t nodes = 0;
	for (char *end = NULL; list && isdigit((unsigned char)*list); list = text_after(end, ",")) {
		uint64_t first = strtoull(list, &end, 10), last = first;
		if (*end == '-')
			last = strtoull(end + 1, &end, 10);
		for (uint64_t node = first; node <= last && node < MAX_NODES; node++)
			nodes |= UINT64_C(1) << node;
	}
	return nodes;
}

static uint64_t sum_of_nodes(uint64_t nodes, const char *key)
{
	uint64_t bytes = 0;
	for (unsigned node = 0; node < MAX_NODES; node++) {
		if (!(nodes >> node & 1))
			continue;
		AUTO_FREE char *path = text_format(NODES_FOLDER "/node%u/meminfo", node), *text = NULL;
		AUTO_FREE char *label = text_format("Node %u %s", node, key);
		read_text_at(AT_FDCWD, path, 16 * KIB, &text);
		bytes += known_or(text_field_number(text, label), 0) * KIB;
	}
	return bytes;
}

/* A cpuset shows in the status. A policy shows in each line of numa_maps, such as "55d0c8a00000 bind:0 file=...". */
void limits_add_nodes(struct limits *limits, const struct process *process, uint64_t needed_bytes)
{
	AUTO_FREE char *with_memory = read_line_at(AT_FDCWD, NODES_FOLDER "/has_memory"), *first_line = NULL;
	uint64_t all = parse_nodes(with_memory);
	if (__builtin_popcountll(all) < 2)
		return;

	uint64_t allowed = all & parse_nodes(text_field(process->status, "Mems_allowed_list:"));
	read_text_at(process->dir_fd, "numa_maps", 64, &first_line);
	const char *policy = text_after(strchrnul(first_line ?: "", ' '), " bind");
	if (policy)
		allowed &= parse_nodes(text_after(strchrnul(policy, ':'), ":"));
	if (allowed == 0 || allowed == all)
		return;
	add_limit(limits, (struct room_limit){ .kind = LIMIT_NODES,
	                                       .id = NODES_IDS + allowed % (FILESYSTEM_IDS - NODES_IDS - 1),
	                                       .needed_bytes = needed_bytes,
	                                       .bytes = sum_of_nodes(allowed, "MemTotal:"),
	                                       .fd = -1,
	                                       .nodes = allowed });
}

/* Private memory is charged as smaps marks it. Shared anonymous memory is charged in whole, and has no mark. */
static uint64_t committed_bytes(const struct maps *maps)
{
	uint64_t bytes = 0;
	FOREACH_N(mapping, maps->items, maps->count)
		if (mapping->is_committed || mapping_is_shared_memory(mapping))
			bytes += range_bytes(mapping->memory);
	return bytes;
}

/* 1 if the kernel counts strictly what it has promised, 0 if it does not, or -errno. */
static int commit_is_strict(void)
{
	AUTO_FREE char *mode = read_line_at(AT_FDCWD, "/proc/sys/vm/overcommit_memory");
	if (!mode)
		return -EIO;
	return streq(mode, "2");
}

static void add_commit(struct limits *limits, uint64_t needed_bytes)
{
	add_limit(limits,
	          (struct room_limit){ .kind = LIMIT_COMMIT, .id = COMMIT_ID, .needed_bytes = needed_bytes, .fd = -1 });
}

int limits_add_commit(struct limits *limits, const struct process *process)
{
	int r = commit_is_strict();
	if (r <= 0)
		return r;

	AUTO(maps_free) struct maps maps = { 0 };
	AUTO(mounts_close) struct mounts mounts;
	AUTO_FILE FILE *smaps = file_open(process->dir_fd, "smaps");
	mounts_open(&mounts, NULL);
	if (!smaps)
		return -EIO;
	r = maps_parse(&maps, smaps, &mounts);

	/* The kernel keeps a little back from each process, for root and for an operator's shell. */
	uint64_t bytes = committed_bytes(&maps), for_root_kib = 0, for_user_kib = 0;
	read_number(AT_FDCWD, "/proc/sys/vm/admin_reserve_kbytes", &for_root_kib);
	read_number(AT_FDCWD, "/proc/sys/vm/user_reserve_kbytes", &for_user_kib);
	uint64_t kept_back_bytes = MIN(process_status_bytes(process, "VmSize:") / 32, for_user_kib * KIB);
	add_commit(limits, bytes + bytes / 4 + kept_back_bytes + for_root_kib * KIB);
	return r;
}

int limits_add_own(struct limits *limits, uint64_t needed_bytes)
{
	int r = commit_is_strict();
	if (r < 0)
		return r;
	if (r > 0)
		add_commit(limits, needed_bytes);
	AUTO_CLOSE int own_fd = open_at(AT_FDCWD, "/proc/self", O_PATH | O_DIRECTORY, 0);
	return limits_add_memory_of(limits, own_fd, needed_bytes);
}

void limits_add_file(struct limits *limits, int fd, dev_t device, uint64_t needed_bytes)
{
	uint64_t id = FILESYSTEM_IDS + hash_bytes(HASH_START, &device, sizeof(device)) % (COMMIT_ID - FILESYSTEM_IDS);
	add_limit(limits, (struct room_limit){ .kind = LIMIT_FILESYSTEM,
	                                       .id = id,
	                                       .needed_bytes = needed_bytes,
	                                       .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0) });
}

void limits_close(struct limits *limits)
{
	FOREACH_N(limit, limits->items, limits->count)
		fd_close(&limit->fd);
	free(limits->items);
	*limits = (struct limits){ 0 };
}

static uint64_t sum_fields(const char *text, const char *first, const char *second)
{
	return add_or_max(known_or(text_field_number(text, first), 0), known_or(text_field_number(text, second), 0));
}

static int measure_cgroup(const struct room_limit *limit, struct room *ret)
{
	uint64_t limit_bytes = 0, used_bytes = 0;
	int r = read_number(limit->fd, limit->files->limit, &limit_bytes);
	if (r >= 0)
		r = read_number(limit->fd, limit->files->usage, &used_bytes);
	if (r < 0)
		return r;

	/* Shared memory is on neither list of files, which is right: it cannot be dropped. */
	AUTO_FREE char *stat = NULL;
	read_text_at(limit->fd, "memory.stat", 16 * KIB, &stat);
	uint64_t cache_bytes = sum_fields(stat, "inactive_file ", "active_file ");
	uint64_t dirty_bytes = sum_fields(stat, "file_dirty ", "file_writeback ");
	if (limit->files->is_version_1) {
		cache_bytes = sum_fields(stat, "total_inactive_file ", "total_active_file ");
		dirty_bytes = sum_fields(stat, "total_dirty ", "total_writeback ");
	}
	ret->dirty_bytes = MIN(dirty_bytes, cache_bytes);
	ret->bytes = sub_or_zero(limit_bytes, sub_or_zero(used_bytes, cache_bytes - ret->dirty_bytes));
	return 0;
}

static int measure_commit(struct room *ret)
{
	uint64_t limit_bytes = 0, used_bytes = 0;
	int r = read_meminfo("CommitLimit:", &limit_bytes);
	if (r >= 0)
		r = read_meminfo("Committed_AS:", &used_bytes);
	ret->bytes = sub_or_zero(limit_bytes, used_bytes);
	return r;
}

static int measure_filesystem(const struct room_limit *limit, struct room *ret)
{
	struct statvfs filesystem;
	if (fstatvfs(limit->fd, &filesystem) < 0)
		return last_error();
	ret->bytes = (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
	/* A total of 0 means that the filesystem sets no limit. */
	if (filesystem.f_blocks == 0)
		ret->bytes = UNLIMITED;
	if (filesystem.f_files > 0 && filesystem.f_favail == 0)
		ret->bytes = 0;
	return 0;
}

int limit_measure(const struct room_limit *limit, struct room *ret)
{
	*ret = (struct room){ 0 };
	switch (limit->kind) {
	case LIMIT_MACHINE:
		return read_meminfo("MemAvailable:", &ret->bytes);
	case LIMIT_NODES:
		ret->bytes = sum_of_nodes(limit->nodes, "MemFree:") + sum_of_nodes(limit->nodes, "Inactive(file):") +
		             sum_of_nodes(limit->nodes, "Active(file):");
		return 0;
	case LIMIT_CGROUP:
		return measure_cgroup(limit, ret);
	case LIMIT_COMMIT:
		return measure_commit(ret);
	default:
		return measure_filesystem(limit, ret);
	}
}
