/* Gathers what the program and the service are made from. */
#include "process/identity.h"

#include <elf.h>

#include "base/io.h"
#include "process/program.h"
#include "process/service.h"

/* A core's notes hold so much of the command line. */
#define MAX_NOTED_LINE_LENGTH 79
/* A worker may come from a server of workers, and may have workers of its own. */
#define MAX_WORKER_PARENTS 4

static char *read_executed_path(const struct process *process)
{
	AUTO_CLOSE int fd = fcntl(process->mem_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		fd = open_at(process->dir_fd, "mem", O_RDONLY, 0);
	char path[PATH_MAX] = { 0 };
	/* One read: the path lies at the very end of the stack, so it comes up short. */
	if (pread(fd, path, sizeof(path) - 1, process_auxv(process, AT_EXECFN)) <= 0)
		return NULL;
	return text_copy(path);
}

static bool is_same_user(const struct process *a, const struct process *b)
{
	return text_field_number(a->status, "Uid:") == text_field_number(b->status, "Uid:");
}

static bool runs(const struct process *process, const char *exe)
{
	AUTO_FREE char *its_exe = path_strip_deleted(read_link_at(process->dir_fd, "exe"));
	return streq(its_exe, exe);
}

static char *find_program(const struct process *process, struct reader *reader, unsigned parents_left)
{
	AUTO_FREE char *executed = read_executed_path(process);
	AUTO_FREE char *exe = path_strip_deleted(read_link_at(process->dir_fd, "exe"));
	struct launch launch = { .executed = executed, .exe = exe, .process = process };
	process_read_arguments(process, &launch.arguments);
	bool is_worker = false;
	char *program = program_find(&launch, reader, &is_worker);
	text_list_free(&launch.arguments);

	/* An orphan's new parent runs something else. */
	AUTO(process_close) struct process parent = PROCESS_NONE;
	if (!is_worker || parents_left == 0 || process_open_parent(&parent, process) < 0 ||
	    !is_same_user(process, &parent) || !runs(&parent, exe))
		return program;
	AUTO_FREE char *parents = find_program(&parent, reader, parents_left - 1);
	if (program_is_script(parents, exe))
		SWAP(program, parents);
	return program;
}

char *program_of_process(const struct process *process, struct reader *reader)
{
	return find_program(process, reader, MAX_WORKER_PARENTS);
}

/* Of the executable's size and both its ends, where its build ID and its section table are. UNKNOWN on a failure. */
static uint64_t hash_executable(struct process *process)
{
	if (process_load_maps(process) < 0)
		return UNKNOWN;
	/* A read from FUSE or a network may never return. */
	const struct mapping *code = maps_find(&process->maps, process_auxv(process, AT_ENTRY));
	if (!code || code->backing == BACKING_REMOTE)
		return UNKNOWN;

	AUTO_CLOSE int fd = mapping_open(code, process->dir_fd);
	struct stat file;
	char ends[2][BLOCK_BYTES] = { 0 };
	if (fstat(fd, &file) < 0 || pread_full(fd, ends[0], BLOCK_BYTES, 0) < 0 ||
	    pread_full(fd, ends[1], BLOCK_BYTES, sub_or_zero(file.st_size, BLOCK_BYTES)) < 0)
		return UNKNOWN;
	return hash_bytes(hash_bytes(HASH_START, ends, sizeof(ends)), &file.st_size, sizeof(file.st_size));
}

struct identity identity_of_process(struct process *process, const struct process_names *names,
                                    const struct cgroup_names *cgroup, const struct pod_names *pod,
                                    struct reader *reader)
{
	struct identity identity = {
		.program = program_of_process(process, reader) ?: text_copy_or_null(names->comm),
		.service = service_from_cgroup(cgroup, pod) ?: service_from_runtime("/var/lib", cgroup, reader),
	};
	if (identity.service || !identity.program)
		return identity;

	/* Nameless containers may hold different programs at one path. */
	identity.service = text_copy(program_name(identity.program));
	uint64_t hash = UNKNOWN;
	if (cgroup->container_id)
		hash = hash_executable(process);
	if (hash != UNKNOWN)
		text_append(&identity.service, "-%08" PRIx64, hash >> 32);
	return identity;
}

struct identity identity_of_core(const struct process_names *names, struct reader *reader)
{
	struct launch launch = { .exe = names->exe };
	AUTO_FREE char *line = text_copy(names->cmdline ?: "");
	bool is_cut = strlen(line) >= MAX_NOTED_LINE_LENGTH;
	for (char *rest = line, *word; (word = strsep(&rest, " "));)
		if (rest || !is_cut)
			text_list_add(&launch.arguments, "%s", word);

	struct identity identity = { .program = program_find(&launch, reader, &(bool){ false })
		                                        ?: text_copy_or_null(names->comm) };
	text_list_free(&launch.arguments);
	if (identity.program)
		identity.service = text_copy(program_name(identity.program));
	return identity;
}
