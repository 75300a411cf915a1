/*
 * Binaries are copied after the process has gone, and by then anyone may have overwritten them. So each file is
 * stamped with its size and times while the process is held, and a copy counts only if the stamp still holds.
 *
 * That leaves the time before the crash. The kernel forbids writes to a running executable, but not to a library, and
 * overwriting one is a common cause of a crash. A library that has changed in any way since the process started is
 * therefore checked against the process's memory.
 */
#include "process/modules.h"

#include <elf.h>

#include "base/clock.h"
#include "base/io.h"
#include "process/memory.h"

#define NSEC_PER_USEC 1000
/* A process's start and a file's times are both rounded down to a tick, which is this long at most. */
#define TICK_USEC (10 * MSEC)
/* Descriptors that are left for the store and for shared memory. */
#define OTHER_FDS 640

static bool is_code(const struct mapping *mapping)
{
	return mapping->executable && !mapping->shared && mapping->inode != 0 && mapping->backing != BACKING_DEVICE;
}

/* A program may move its code to anonymous memory, to have it in huge pages. The rest of its file still follows. */
static bool is_moved_code(const struct process *process, const struct mapping *mapping)
{
	const struct maps *maps = &process->maps;
	const struct mapping *next = mapping + 1;
	if (!mapping->executable || mapping->inode != 0 || next == maps->items + maps->count || next->inode == 0 ||
	    next->shared)
		return false;
	return range_has(mapping->memory, process_auxv(process, AT_PHDR)) ||
	       (next->offset > 0 && mapping > maps->items && mapping_has_same_file(mapping - 1, next));
}

/* Whether the mapping before this one is an earlier part of the module whose file is mapped at code. */
static bool continues_module(const struct mapping *mapping, const struct mapping *code)
{
	const struct mapping *before = mapping - 1;
	if (!mapping_has_same_file(before, code) || before->executable)
		return false;
	/* A small library maps its first page twice, side by side. */
	return mapping->offset > 0 || (before->offset == 0 && range_bytes(before->memory) <= 64 * KIB);
}

/* A module is a run of mappings of one file, one of which is executable. Gives the index after the run. */
static size_t add_module(struct modules *modules, const struct process *process, size_t code_index)
{
	const struct maps *maps = &process->maps;
	const struct mapping *code = &maps->items[code_index];
	size_t first = code_index, end = code_index + 1;
	if (!is_code(code))
		code++;
	while (first > 0 && continues_module(&maps->items[first], code))
		first--;
	while (end < maps->count &&
	       (mapping_has_same_file(&maps->items[end], code) || is_moved_code(process, &maps->items[end])))
		end++;
	if (maps->items[first].offset != 0)
		return end;

	AUTO_FREE char *link = mapping_link(code);
	char *path = read_link_at(process->dir_fd, link);
	if (path)
		*APPEND(modules->items, modules->count) = (struct module){
			.memory = { .start = maps->items[first].memory.start, .end = maps->items[end - 1].memory.end },
			.path = path_strip_deleted(path),
			.code = code,
			.fd = -EMFILE,
		};
	return end;
}

static void open_module(struct module *module, const struct process *process)
{
	module->fd = mapping_open_path(module->code, process->dir_fd);
}

void modules_open(struct modules *ret, const struct process *process)
{
	struct modules modules = { 0 };
	for (size_t i = 0; i < process->maps.count && modules.count < MODULES_MAX;) {
		if (is_code(&process->maps.items[i]) || is_moved_code(process, &process->maps.items[i]))
			i = add_module(&modules, process, i);
		else
			i++;
	}

	/* Should descriptors run short: the program lies lowest, and the libraries that it loaded first lie highest. */
	size_t count = MIN(modules.count, sub_or_zero(raise_open_files_limit(), OTHER_FDS));
	if (count > 0)
		open_module(&modules.items[0], process);
	for (size_t i = 1; i < count; i++)
		open_module(&modules.items[modules.count - i], process);
	*ret = modules;
}

void modules_close(struct modules *modules)
{
	FOREACH_N(module, modules->items, modules->count) {
		fd_close(&module->fd);
		free(module->path);
	}
	free(modules->items);
	*modules = (struct modules){ 0 };
}

/* A second write within the tick of the last one would leave the times as they are, so that tick has to pass. */
static void wait_for_next_tick(const struct file_stamp *stamp)
{
	uint64_t changed_usec = stamp->changed_nsec / NSEC_PER_USEC, now_usec = clock_read(CLOCK_REALTIME_COARSE);
	while (now_usec <= changed_usec && changed_usec - now_usec <= TICK_USEC) {
		clock_sleep(MSEC / 4);
		now_usec = clock_read(CLOCK_REALTIME_COARSE);
	}
}

/* The linker relocates a few pages and makes them read-only. Truncating the file, as cp does, throws them away. */
static bool has_relocated_pages(const struct module *module, const struct process *process)
{
	const struct maps *maps = &process->maps;
	for (const struct mapping *mapping = module->code + 1;
	     mapping < maps->items + maps->count && mapping->memory.end <= module->memory.end; mapping++) {
		enum page_state state = PAGE_ABSENT;
		if (!mapping->readable || mapping->writable)
			continue;
		for (uint64_t address = mapping->memory.start; address < mapping->memory.end; address += page_bytes())
			if (page_states_read(process, address, 1, &state) >= 0 &&
			    (state == PAGE_PRIVATE || state == PAGE_SWAPPED))
				return true;
	}
	return false;
}

/* On overlayfs a write makes a new file under the old name, while the process goes on with the old one. */
static bool code_in_ram_equals_file(const struct module *module, const struct process *process)
{
	const struct mapping *code = module->code;
	uint64_t page = page_bytes();
	AUTO_CLOSE int fd = reopen(module->fd, O_RDONLY | O_NONBLOCK);
	AUTO_FREE char *in_ram = must(malloc(page)), *in_file = must(malloc(page));

	for (uint64_t at = 0; at < range_bytes(code->memory); at += page) {
		enum page_state state = PAGE_ABSENT;
		if (page_states_read(process, code->memory.start + at, 1, &state) < 0)
			return false;
		if (state != PAGE_OF_FILE)
			continue;
		ssize_t length = pread_full(fd, in_file, page, code->offset + at);
		if (length <= 0 || pread_exact(process->mem_fd, in_ram, length, code->memory.start + at) < 0 ||
		    memcmp(in_ram, in_file, length) != 0)
			return false;
	}
	return true;
}

static bool library_is_as_loaded(const struct module *module, const struct file_stamp *stamp,
                                 const struct process *process, uint64_t start_usec)
{
	uint64_t start_nsec = (start_usec + TICK_USEC) * NSEC_PER_USEC;
	bool was_written = stamp->modified_nsec > start_nsec;
	if (stamp->changed_nsec <= start_nsec || (stamp->links == 0 && !was_written))
		return true;

	/* A file that was there at the start, and has been written since, may have been loaded before that. */
	if (was_written && stamp->created_nsec != 0 && stamp->created_nsec <= start_nsec)
		return false;
	if (!has_relocated_pages(module, process))
		return false;
	return module->code->backing == BACKING_REMOTE || code_in_ram_equals_file(module, process);
}

struct module_proof *modules_prove(const struct modules *modules, const struct process *process, uint64_t entry)
{
	struct module_proof *proofs = must(calloc(modules->count + 1, sizeof(*proofs)));
	uint64_t start_usec = process_start_usec(process);

	for (size_t i = 0; i < modules->count; i++) {
		const struct module *module = &modules->items[i];
		struct module_proof *proof = &proofs[i];
		proof->error = MIN(module->fd, 0);
		if (proof->error == 0)
			proof->error = file_stamp_take(module->fd, &proof->stamp);
		if (proof->error < 0)
			continue;

		wait_for_next_tick(&proof->stamp);
		bool is_running_program = range_has(module->memory, entry) && process_check_dumping(process) >= 0;
		proof->is_proved =
			is_running_program || library_is_as_loaded(module, &proof->stamp, process, start_usec);
	}
	return proofs;
}
