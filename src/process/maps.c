/* The mappings of a process, from /proc/PID/maps or smaps. */
#include "process/maps.h"

#include <ctype.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_OPEN_MAPPINGS 512
/* The holes of a smaller mapping are just read. */
#define MIN_SPARSE_BYTES MIB
#define ZERO_DEVICE makedev(1, 5)

/* A process chooses the names of its files, so a name counts only on the kernel's own filesystems. */
static enum backing classify_by_name(const struct mapping *mapping, const char *name)
{
	if (streq(name, "/anon_hugepage (deleted)") && !mapping->shared)
		return BACKING_HUGE_ANONYMOUS;
	if (text_after(name, "/anon_hugepage") || text_after(name, "/SYSV") || text_after(name, "/memfd:"))
		return BACKING_HUGE_FILE;
	if (text_after(name, "/[aio]") || streq(name, "anon_inode:[io_uring]"))
		return BACKING_RING;
	if (*name != '/' || text_after(name, "/dev/"))
		return BACKING_DEVICE;
	return BACKING_FILE;
}

static enum backing classify(struct mounts *mounts, const struct mapping *mapping, const char *name)
{
	if (mapping->device == 0) {
		bool is_plain = !*name || streq(name, "[heap]") || streq(name, "[stack]") || text_after(name, "[anon:");
		if (is_plain && !mapping->shared)
			return BACKING_ANONYMOUS;
		return BACKING_KERNEL;
	}

	switch (mounts_find(mounts, mapping->device)) {
	case FILESYSTEM_UNLISTED:
		return classify_by_name(mapping, name);
	case FILESYSTEM_REMOTE:
		return BACKING_REMOTE;
	case FILESYSTEM_KERNEL_TMPFS:
		if (text_after(name, "/SYSV"))
			return BACKING_SYSV;
		return BACKING_SHARED_MEMORY;
	case FILESYSTEM_TMPFS:
		if (streq(name, "/dev/zero"))
			return BACKING_FILE;
		return BACKING_SHARED_MEMORY;
	case FILESYSTEM_DEVTMPFS:
		if (streq(name, "/dev/zero"))
			return BACKING_FILE;
		return BACKING_DEVICE;
	case FILESYSTEM_HUGETLBFS:
		return BACKING_HUGE_FILE;
	default:
		return BACKING_FILE;
	}
}

/* Moves past the number, and past the character that has to follow it. */
static bool take_hex(char **text, char follower, uint64_t *ret)
{
	char *end;
	*ret = strtoull(*text, &end, 16);
	if (end == *text || *end != follower)
		return false;
	*text = end + 1;
	return true;
}

/* Gives the name, or NULL if the line starts no mapping. */
static const char *parse_mapping(char *line, struct mapping *ret)
{
	/* The lines of smaps that follow a mapping start with a capital. They are most of the file. */
	if (*line >= 'A' && *line <= 'Z')
		return NULL;

	/* sscanf() takes five times as long, which is longer than the kernel needs for the line. */
	struct mapping mapping = { .file_fd = -1 };
	uint64_t major_number, minor_number;
	if (!take_hex(&line, '-', &mapping.memory.start) || !take_hex(&line, ' ', &mapping.memory.end) ||
	    strcspn(line, " ") != strlen("rwxp") || line[strlen("rwxp")] != ' ')
		return NULL;
	const char *rights = line;
	line += strlen("rwxp ");
	if (!take_hex(&line, ' ', &mapping.offset) || !take_hex(&line, ':', &major_number) ||
	    !take_hex(&line, ' ', &minor_number) || !isdigit((unsigned char)*line))
		return NULL;
	mapping.inode = strtoull(line, &line, 10);

	mapping.device = makedev(major_number, minor_number);
	mapping.readable = rights[0] == 'r';
	mapping.writable = rights[1] == 'w';
	mapping.executable = rights[2] == 'x';
	mapping.shared = rights[3] == 's';
	*ret = mapping;
	line[strcspn(line, "\n")] = '\0';
	return line + strspn(line, " ");
}

/* Not Rss: Linux 6.1 gives 0 for huge pages that are PROT_NONE or marked for NUMA balancing, so it proves nothing. */
static void parse_detail(const char *line, struct mapping *mapping)
{
	const char *own_size = text_after(line, "Anonymous:") ?: text_after(line, "Swap:");
	if (own_size && strtoull(own_size, NULL, 10) > 0)
		mapping->has_own_pages = true;
	if (!text_after(line, "VmFlags:"))
		return;
	mapping->dont_dump = strstr(line, " dd") || strstr(line, " io");
	mapping->is_committed = strstr(line, " ac");
}

int maps_parse(struct maps *maps, FILE *file, struct mounts *mounts)
{
	AUTO_FREE char *line = NULL;
	struct mapping *last = NULL;

	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
		struct mapping mapping;
		const char *name = parse_mapping(line, &mapping);
		if (!name) {
			if (last)
				parse_detail(line, last);
			continue;
		}
		if (maps->count == MAPS_MAX_MAPPINGS)
			return -E2BIG;
		if (range_bytes(mapping.memory) == 0 || (last && mapping.memory.start < last->memory.end))
			return -EBADMSG;

		mapping.backing = classify(mounts, &mapping, name);
		mapping.is_vsyscall = mapping.backing == BACKING_KERNEL && streq(name, "[vsyscall]");
		last = APPEND(maps->items, maps->count);
		*last = mapping;
	}
	if (ferror(file))
		return -EIO;
	return 0;
}

int maps_add_details(struct maps *maps, int process_fd)
{
	AUTO_FILE FILE *file = file_open(process_fd, "smaps");
	if (!file)
		return last_error();

	AUTO_FREE char *line = NULL;
	struct mapping *current = NULL, parsed;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
		if (parse_mapping(line, &parsed))
			current = (struct mapping *)maps_find(maps, parsed.memory.start);
		else if (current)
			parse_detail(line, current);
	}
	if (ferror(file))
		return -EIO;
	return 0;
}

char *path_strip_deleted(char *path)
{
	if (path && text_ends_with(path, " (deleted)"))
		path[strlen(path) - strlen(" (deleted)")] = '\0';
	return path;
}

char *mapping_link(const struct mapping *mapping)
{
	return text_format("map_files/%" PRIx64 "-%" PRIx64, mapping->memory.start, mapping->memory.end);
}

bool mapping_has_same_file(const struct mapping *a, const struct mapping *b)
{
	return a->device == b->device && a->inode == b->inode;
}

bool mapping_is_shared_memory(const struct mapping *mapping)
{
	return mapping->backing == BACKING_SHARED_MEMORY || mapping->backing == BACKING_SYSV;
}

bool mapping_is_shared(const struct mapping *mapping, int process_fd)
{
	if (!mapping->shared || mapping->writable)
		return mapping->shared;

	/* The link's mode shows how the file was opened. */
	AUTO_FREE char *link = mapping_link(mapping);
	struct stat st;
	return fstatat(process_fd, link, &st, AT_SYMLINK_NOFOLLOW) >= 0 && (st.st_mode & S_IWUSR);
}

static int open_if_mapped(const struct mapping *mapping, int dir_fd, const char *path)
{
	struct statx file;
	AUTO_CLOSE int fd = open_at(dir_fd, path, O_PATH, 0);
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &file) < 0 || file.stx_ino != mapping->inode)
		return -EPERM;
	return TAKE(fd, -1);
}

int mapping_open_path(const struct mapping *mapping, int process_fd)
{
	AUTO_FREE char *link = mapping_link(mapping);
	int fd = open_at(process_fd, link, O_PATH, 0);
	if (fd != -EPERM)
		return fd;

	/* The link can still be read. The devices are not compared, since overlayfs and btrfs show two for one file. */
	AUTO_FREE char *path = read_link_at(process_fd, link), *exe = read_link_at(process_fd, "exe");
	if (!path)
		return fd;
	if (streq(path, exe))
		return open_at(process_fd, "exe", O_PATH, 0);
	AUTO_FREE char *in_its_root = text_format("root/%s", path);
	fd = open_if_mapped(mapping, process_fd, in_its_root);
	if (fd >= 0)
		return fd;
	return open_if_mapped(mapping, AT_FDCWD, path);
}

int mapping_open(const struct mapping *mapping, int process_fd)
{
	AUTO_CLOSE int fd = mapping_open_path(mapping, process_fd);
	if (fd < 0)
		return fd;
	AUTO_FREE char *path = text_format("/proc/self/fd/%d", fd);
	return open_plain_file(AT_FDCWD, path);
}

/* The kernel's default if it cannot be read. */
static unsigned read_coredump_filter(int process_fd)
{
	AUTO_FREE char *text = read_line_at(process_fd, "coredump_filter");
	return strtoul(text ?: "33", NULL, 16);
}

/* Whether a capture will want the mapped file: for its holes, or for bytes that /proc may not serve. */
static bool needs_file(const struct mapping *mapping, unsigned filter)
{
	bool is_shared_memory = mapping_is_shared_memory(mapping);
	if (!is_shared_memory && mapping->backing != BACKING_FILE)
		return false;
	if (mapping->readable)
		return range_bytes(mapping->memory) >= MIN_SPARSE_BYTES && (is_shared_memory || mapping->is_sparse);

	/* The gaps in a library are such mappings. A JVM has them dumped, and most programs do not. */
	return mapping->shared || (filter & DUMP_FILE_PRIVATE);
}

/* A container's /dev is a plain tmpfs, and any filesystem can hold a device's node. Only the file's type tells. */
static void find_devices(struct maps *maps, int process_fd)
{
	const struct mapping *last = NULL;
	FOREACH_N(mapping, maps->items, maps->count) {
		if (mapping->backing != BACKING_FILE && mapping->backing != BACKING_SHARED_MEMORY)
			continue;
		if (last && mapping_has_same_file(last, mapping)) {
			mapping->backing = last->backing;
			mapping->is_sparse = last->is_sparse;
			continue;
		}

		AUTO_FREE char *link = mapping_link(mapping);
		struct statx file;
		if (statx(process_fd, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE | STATX_BLOCKS, &file) < 0)
			continue;
		mapping->is_sparse = file.stx_blocks * 512 + MIN_SPARSE_BYTES <= file.stx_size;
		if (S_ISCHR(file.stx_mode) && makedev(file.stx_rdev_major, file.stx_rdev_minor) == ZERO_DEVICE)
			mapping->backing = BACKING_FILE;
		else if (!S_ISREG(file.stx_mode))
			mapping->backing = BACKING_DEVICE;
		last = mapping;
	}
}

int maps_load(struct maps *maps, int process_fd)
{
	AUTO_FILE FILE *file = file_open(process_fd, "maps");
	if (!file)
		return last_error();

	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, file_open(process_fd, "mountinfo"));
	int r = maps_parse(maps, file, &mounts);
	if (r < 0)
		return r;

	find_devices(maps, process_fd);
	size_t opened = 0;
	maps->coredump_filter = read_coredump_filter(process_fd);
	FOREACH_N(mapping, maps->items, maps->count) {
		if (needs_file(mapping, maps->coredump_filter) && opened < MAX_OPEN_MAPPINGS) {
			mapping->file_fd = mapping_open(mapping, process_fd);
			opened++;
		}
	}
	return 0;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
	size_t index = range_search(maps->items, maps->count, sizeof(struct mapping), address);
	if (index == maps->count || !range_has(maps->items[index].memory, address))
		return NULL;
	return &maps->items[index];
}

const struct mapping *maps_find_exactly(const struct maps *maps, struct range memory)
{
	const struct mapping *mapping = maps_find(maps, memory.start);
	if (!mapping || mapping->memory.start != memory.start || mapping->memory.end != memory.end)
		return NULL;
	return mapping;
}

void maps_close_files(struct maps *maps)
{
	FOREACH_N(mapping, maps->items, maps->count)
		fd_close(&mapping->file_fd);
}

void maps_free(struct maps *maps)
{
	maps_close_files(maps);
	free(maps->items);
	*maps = (struct maps){ 0 };
}
