/* The mappings of a process. Nothing here asks a mapped file's filesystem anything: its server may have crashed. */
#include "process/maps.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "base/io.h"
#include "base/text.h"

#define MAX_OPEN_MAPPINGS 512

struct mount {
	dev_t device;
	enum backing backing;
};

/* What the device numbers without a disk behind them stand for. */
struct mounts {
	int process_fd;
	bool loaded;
	dev_t shared_memory;
	struct mount *items;
	size_t count;
};

static enum backing backing_of_type(const char *type)
{
	static const char *const remote[] = { "fuse", "nfs", "cifs", "smb", "9p", "ceph", "lustre", "afs" };

	FOREACH(prefix, remote)
		if (text_after(type, *prefix))
			return BACKING_REMOTE;
	if (streq(type, "tmpfs"))
		return BACKING_SHARED_MEMORY;
	if (streq(type, "hugetlbfs"))
		return BACKING_HUGE_FILE;
	return streq(type, "devtmpfs") ? BACKING_DEVICE : BACKING_FILE;
}

static FILE *open_stream(int dir_fd, const char *name)
{
	int fd = open_at(dir_fd, name, O_RDONLY, 0);
	return fd < 0 ? NULL : must(fdopen(fd, "r"));
}

static void mounts_load(struct mounts *mounts)
{
	mounts->loaded = true;

	struct stat st;
	AUTO_CLOSE int memfd = memfd_create("probe", MFD_CLOEXEC);
	if (fstat(memfd, &st) >= 0)
		mounts->shared_memory = st.st_dev;

	AUTO_FILE FILE *file = open_stream(mounts->process_fd, "mountinfo");
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		unsigned minor_number;
		char type[32];
		if (sscanf(line, "%*u %*u 0:%u", &minor_number) == 1 &&
		    sscanf(strstr(line, " - ") ?: "", " - %31s", type) == 1)
			*APPEND(mounts->items, mounts->count) =
				(struct mount){ makedev(0, minor_number), backing_of_type(type) };
	}
}

static void mounts_free(struct mounts *mounts)
{
	free(mounts->items);
}

/* A process chooses the names of its files, so a name counts only where the device is in no mount table. */
static enum backing classify(struct mounts *mounts, const struct mapping *mapping, const char *name)
{
	if (mapping->device == 0) {
		bool plain = !*name || streq(name, "[heap]") || streq(name, "[stack]") || text_after(name, "[anon:");
		return plain && !mapping->shared ? BACKING_ANONYMOUS : BACKING_KERNEL;
	}
	if (major(mapping->device) != 0)
		return BACKING_FILE;

	if (!mounts->loaded)
		mounts_load(mounts);
	if (mapping->device == mounts->shared_memory)
		return text_after(name, "/SYSV") ? BACKING_SYSV : BACKING_SHARED_MEMORY;
	FOREACH_N(mount, mounts->items, mounts->count)
		if (mount->device == mapping->device)
			return streq(name, "/dev/zero") ? BACKING_FILE : mount->backing;

	if (streq(name, "/anon_hugepage (deleted)") && !mapping->shared)
		return BACKING_HUGE_ANONYMOUS;
	if (text_after(name, "/anon_hugepage") || text_after(name, "/SYSV") || text_after(name, "/memfd:"))
		return BACKING_HUGE_FILE;
	if (text_after(name, "/[aio]") || streq(name, "anon_inode:[io_uring]"))
		return BACKING_RING;
	return *name != '/' || text_after(name, "/dev/") ? BACKING_DEVICE : BACKING_FILE;
}

/* Gives the name, or NULL if the line starts no mapping. */
static const char *parse_mapping(char *line, struct mapping *ret)
{
	struct mapping mapping = { .file_fd = -1 };
	char rights[5];
	unsigned major_number, minor_number;
	int name_offset = 0;
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.memory.start,
	           &mapping.memory.end, rights, &mapping.offset, &major_number, &minor_number, &mapping.inode,
	           &name_offset) != 7 ||
	    strlen(rights) != 4)
		return NULL;

	mapping.device = makedev(major_number, minor_number);
	mapping.readable = rights[0] == 'r';
	mapping.writable = rights[1] == 'w';
	mapping.executable = rights[2] == 'x';
	mapping.shared = rights[3] == 's';
	*ret = mapping;
	line[strcspn(line, "\n")] = '\0';
	return line + MIN((size_t)name_offset, strlen(line));
}

/* Not Rss: Linux 6.1 gives 0 for huge pages that are PROT_NONE or marked for NUMA balancing, so it proves nothing. */
static void parse_detail(const char *line, struct mapping *mapping)
{
	if (text_after(line, "ProtectionKey:"))
		mapping->has_key = text_field_number(line, "ProtectionKey:") != 0;
	else if (text_after(line, "VmFlags:"))
		mapping->dont_dump = strstr(line, " dd") || strstr(line, " io");
}

int maps_parse(struct maps *maps, FILE *file, int process_fd)
{
	AUTO(mounts_free) struct mounts mounts = { .process_fd = process_fd };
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
		mapping.backing = classify(&mounts, &mapping, name);
		mapping.is_vsyscall = mapping.backing == BACKING_KERNEL && streq(name, "[vsyscall]");
		*(last = APPEND(maps->items, maps->count)) = mapping;
	}
	return ferror(file) ? -EIO : 0;
}

int maps_add_details(struct maps *maps, int process_fd)
{
	AUTO_FILE FILE *file = open_stream(process_fd, "smaps");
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
	return ferror(file) ? -EIO : 0;
}

char *path_strip_deleted(char *path)
{
	if (path && text_ends_with(path, " (deleted)"))
		path[strlen(path) - strlen(" (deleted)")] = '\0';
	return path;
}

static char *map_files_name(const struct mapping *mapping)
{
	return text_format("map_files/%" PRIx64 "-%" PRIx64, mapping->memory.start, mapping->memory.end);
}

static bool same_file(const struct mapping *a, const struct mapping *b)
{
	return a->device == b->device && a->inode == b->inode;
}

/* An object is a run of mappings of one file, one of which is executable. Gives the mapping after the run. */
static const struct mapping *open_binary(struct maps *maps, int process_fd, const struct mapping *code)
{
	const struct mapping *first = code, *last = code;
	while (first > maps->items && same_file(first - 1, code) && !first[-1].executable &&
	       (first->offset > 0 || (first[-1].offset == 0 && range_bytes(first[-1].memory) <= 64 * KIB)))
		first--;
	while (last + 1 < maps->items + maps->count && same_file(last + 1, code))
		last++;

	AUTO_FREE char *name = map_files_name(code);
	char *path = first->offset == 0 ? read_link_at(process_fd, name) : NULL;
	if (path)
		*APPEND(maps->binaries, maps->binary_count) = (struct mapped_binary){
			.memory = { first->memory.start, last->memory.end },
			.inode = code->inode,
			.device = code->device,
			.path = path_strip_deleted(path),
			.is_remote = code->backing == BACKING_REMOTE,
			.fd = open_at(process_fd, name, O_PATH, 0),
		};
	return last + 1;
}

int mapping_open(const struct mapping *mapping, int process_fd)
{
	AUTO_FREE char *name = map_files_name(mapping);
	return open_plain_file(process_fd, name);
}

static bool machine_has_protection_keys(void)
{
#if defined(__x86_64__) || defined(__i386__)
	unsigned a, b, c, d;
	return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (c & bit_OSPKE);
#else
	return true;
#endif
}

unsigned coredump_filter_read(int process_fd)
{
	AUTO_FREE char *text = read_line_at(process_fd, "coredump_filter");
	return strtoul(text ?: "33", NULL, 16);
}

/* Whether a capture will want the mapped file: for its holes, or for bytes that /proc may not serve. */
static bool needs_file(const struct mapping *mapping, unsigned filter)
{
	bool is_shared_memory = mapping->backing == BACKING_SHARED_MEMORY || mapping->backing == BACKING_SYSV;
	if (!is_shared_memory && mapping->backing != BACKING_FILE)
		return false;
	if (mapping->readable)
		return is_shared_memory && mapping->shared && range_bytes(mapping->memory) >= MIB;

	/* The gaps in a library are such mappings. A JVM has them dumped, and most programs do not. */
	return mapping->shared || (filter & DUMP_FILE_PRIVATE);
}

int maps_load(struct maps *maps, int process_fd)
{
	AUTO_FILE FILE *file = open_stream(process_fd, machine_has_protection_keys() ? "smaps" : "maps");
	int r = file ? maps_parse(maps, file, process_fd) : last_error();

	for (const struct mapping *mapping = maps->items; mapping && mapping < maps->items + maps->count;) {
		bool is_code = mapping->executable && !mapping->shared && mapping->inode != 0 &&
		               mapping->backing != BACKING_DEVICE && maps->binary_count < MAPS_MAX_BINARIES;
		mapping = is_code ? open_binary(maps, process_fd, mapping) : mapping + 1;
	}

	size_t opened = 0;
	unsigned filter = coredump_filter_read(process_fd);
	FOREACH_N(mapping, maps->items, maps->count)
		if (needs_file(mapping, filter) && opened++ < MAX_OPEN_MAPPINGS)
			mapping->file_fd = mapping_open(mapping, process_fd);
	return r;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
	size_t index = range_search(maps->items, maps->count, sizeof(struct mapping), address);
	return index < maps->count && range_has(maps->items[index].memory, address) ? &maps->items[index] : NULL;
}

void maps_free(struct maps *maps)
{
	FOREACH_N(mapping, maps->items, maps->count)
		fd_close(&mapping->file_fd);
	FOREACH_N(binary, maps->binaries, maps->binary_count) {
		fd_close(&binary->fd);
		free(binary->path);
	}
	free(maps->items);
	free(maps->binaries);
	*maps = (struct maps){ 0 };
}
