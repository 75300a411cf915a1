/* The memory of a process: which pages hold data, and their bytes as the kernel's core would have them. */
#include "process/memory.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "base/io.h"

/* The PAGEMAP_SCAN interface of Linux 6.7, which Debian 12's headers lack. */
struct scan_region {
	uint64_t start, end, categories;
};
struct scan_request {
	uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
	uint64_t inverted, all_of, any_of, reported;
};
#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
enum {
	SCAN_PRESENT = 1 << 3,
	SCAN_SWAPPED = 1 << 4,
	SCAN_ZERO_PAGE = 1 << 5,
	SCAN_GUARD = 1 << 8 /* Linux 6.15 */
};

/* The bits of an entry in /proc/PID/pagemap. */
#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_OF_FILE (UINT64_C(1) << 61)
#define ENTRY_GUARD (UINT64_C(1) << 58) /* Linux 6.15 */
/* The last type of swap stands for no page at all, but for a mark such as a guard's. Only root is shown the type. */
#define ENTRY_SWAP_TYPE UINT64_C(31)

/* A walk looks at so many pages at a time, so that the copy can start before the walk has ended. */
#define PAGES_AT_ONCE 16384

uint64_t page_bytes(void)
{
	return sysconf(_SC_PAGESIZE);
}

uint64_t pagemap_scan_filter(int pagemap_fd)
{
	static const uint64_t filters[] = { SCAN_ZERO_PAGE | SCAN_GUARD, SCAN_ZERO_PAGE };

	FOREACH(filter, filters)
		if (ioctl(pagemap_fd, SCAN_IOCTL,
		          &(struct scan_request){ .size = sizeof(struct scan_request), .all_of = *filter }) >= 0)
			return *filter;
	return 0;
}

bool kernel_serves_protected_pages(void)
{
	void *page = mmap(NULL, page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return false;

	char byte;
	AUTO_CLOSE int fd = open_at(AT_FDCWD, "/proc/self/mem", O_RDONLY, 0);
	bool is_served = pread_exact(fd, &byte, 1, (uintptr_t)page) >= 0;
	munmap(page, page_bytes());
	return is_served;
}

static enum page_state entry_state(uint64_t entry)
{
	/* A guard region looks swapped, and is zeros in the kernel's core. */
	if ((entry & ENTRY_GUARD) || ((entry & ENTRY_SWAPPED) && (entry & ENTRY_SWAP_TYPE) == ENTRY_SWAP_TYPE))
		return PAGE_ABSENT;
	if (entry & ENTRY_SWAPPED)
		return PAGE_SWAPPED;
	if (!(entry & ENTRY_PRESENT))
		return PAGE_ABSENT;
	if (entry & ENTRY_OF_FILE)
		return PAGE_OF_FILE;
	return PAGE_PRIVATE;
}

int page_states_read(const struct process *process, uint64_t address, size_t count, enum page_state *ret)
{
	uint64_t entries[4096], first_page = address / page_bytes();
	for (size_t done = 0; done < count; done += COUNT(entries)) {
		size_t step = MIN(count - done, COUNT(entries));
		int r = pread_exact(process->pagemap_fd, entries, step * sizeof(*entries),
		                    (first_page + done) * sizeof(*entries));
		if (r < 0)
			return r;
		for (size_t i = 0; i < step; i++)
			ret[done + i] = entry_state(entries[i]);
	}
	return 0;
}

static bool is_anonymous(const struct mapping *mapping)
{
	return mapping->backing == BACKING_ANONYMOUS || mapping->backing == BACKING_HUGE_ANONYMOUS;
}

static enum page_kind anonymous_kind(const struct mapping *mapping, bool is_present)
{
	if (!mapping->readable)
		return PAGES_PROTECTED;
	if (is_present)
		return PAGES_RESIDENT;
	return PAGES_ON_DEMAND;
}

/* Adds pages to the last run if they continue it, or else starts a run. */
static void add_pages(struct page_walk *walk, struct range memory, enum page_kind kind)
{
	if (walk->count > 0) {
		struct page_run *last = &walk->runs[walk->count - 1];
		if (last->memory.end == memory.start && last->kind == kind) {
			last->memory.end = memory.end;
			return;
		}
	}
	walk->runs[walk->count++] = (struct page_run){ .memory = memory, .kind = kind };
}

/* Anonymous memory, by PAGEMAP_SCAN. False if the kernel lacks it. */
static bool find_runs_by_scan(struct page_walk *walk)
{
	/* The kernel allocates as many as it is offered, which a process with many small mappings would pay for. */
	struct scan_region regions[PAGE_RUNS_MAX];
	size_t region_count = MIN(COUNT(regions), range_bytes(walk->left) / page_bytes() + 1);
	memset(regions, 0, region_count * sizeof(*regions));
	struct scan_request request = {
		.size = sizeof(request),
		.start = walk->left.start,
		.end = walk->left.end,
		.regions = (uintptr_t)regions,
		.region_count = region_count,
		.max_pages = PAGES_AT_ONCE,
		.inverted = walk->process->scan_filter,
		.all_of = walk->process->scan_filter,
		.any_of = SCAN_PRESENT | SCAN_SWAPPED,
		.reported = SCAN_PRESENT,
	};
	int count = ioctl(walk->process->pagemap_fd, SCAN_IOCTL, &request);
	if (count < 0 || request.walk_end <= walk->left.start)
		return false;

	walk->left.start = request.walk_end;
	FOREACH_N(region, regions, count) {
		struct range memory = { .start = region->start, .end = region->end };
		add_pages(walk, memory, anonymous_kind(walk->mapping, region->categories != 0));
		/* Some kernels leave walk_end behind the regions that they return. */
		walk->left.start = MAX(walk->left.start, region->end);
	}
	return true;
}

/* Whether the mapped file has no hole at this address. data is the last range that was found, by address. */
static bool file_has_data(const struct mapping *mapping, uint64_t address, struct range *data)
{
	if (address >= data->end) {
		uint64_t shift = mapping->memory.start - mapping->offset;
		struct range found = { .start = address - shift };
		*data = (struct range){ .start = UNLIMITED, .end = UNLIMITED };
		if (file_next_data(mapping->file_fd, mapping->memory.end - shift, &found.start, &found.end))
			*data = (struct range){ .start = found.start + shift, .end = found.end + shift };
	}
	return address + page_bytes() > data->start;
}

/* Page by page: anonymous memory, or a private mapping of a file in which the process may have changed some pages. */
static int find_runs_by_pagemap(struct page_walk *walk)
{
	enum page_state states[PAGES_AT_ONCE];
	uint64_t page = page_bytes();
	size_t count = MIN(COUNT(states), align_up(range_bytes(walk->left), page) / page);
	int r = page_states_read(walk->process, walk->left.start, count, states);
	if (r < 0)
		return r;

	const struct mapping *mapping = walk->mapping;
	struct range data = { 0 };
	for (size_t i = 0; i < count && walk->count < PAGE_RUNS_MAX; i++) {
		struct range memory = { .start = walk->left.start, .end = walk->left.start + page };
		walk->left.start = memory.end;

		bool is_own = states[i] == PAGE_PRIVATE || states[i] == PAGE_SWAPPED;
		if (is_anonymous(mapping)) {
			if (states[i] != PAGE_ABSENT)
				add_pages(walk, memory, anonymous_kind(mapping, states[i] != PAGE_SWAPPED));
		} else if (is_own || file_has_data(mapping, memory.start, &data)) {
			enum page_kind kind = PAGES_IN_FILE;
			if (mapping->readable)
				kind = PAGES_ON_DEMAND;
			else if (is_own)
				kind = PAGES_PROTECTED;
			add_pages(walk, memory, kind);
		}
	}
	return 0;
}

/* Any other mapping is read whole, but for the holes of its file: reading one would take memory, and on tmpfs for good.
 */
static void find_runs_by_file(struct page_walk *walk)
{
	const struct mapping *mapping = walk->mapping;
	bool has_file = mapping->file_fd >= 0;
	uint64_t shift = mapping->memory.start - mapping->offset;
	struct range data = { .start = walk->left.start - shift, .end = walk->left.end - shift };

	if (has_file && !file_next_data(mapping->file_fd, data.end, &data.start, &data.end)) {
		walk->left.start = walk->left.end;
		return;
	}

	enum page_kind kind = PAGES_PROTECTED;
	if (mapping->readable || mapping->is_vsyscall)
		kind = PAGES_ON_DEMAND;
	else if (has_file)
		kind = PAGES_IN_FILE;
	walk->left.start = MIN(walk->left.end, align_up(data.end + shift, page_bytes()));
	add_pages(
		walk,
		(struct range){ .start = (data.start + shift) / page_bytes() * page_bytes(), .end = walk->left.start },
		kind);
}

static int find_runs(struct page_walk *walk)
{
	const struct mapping *mapping = walk->mapping;
	if (mapping->backing == BACKING_ANONYMOUS && walk->process->scan_filter && find_runs_by_scan(walk))
		return 0;
	if (is_anonymous(mapping) || (!mapping->shared && mapping->file_fd >= 0))
		return find_runs_by_pagemap(walk);
	find_runs_by_file(walk);
	return 0;
}

void page_walk_start(struct page_walk *walk, const struct process *process, const struct mapping *mapping,
                     struct range memory)
{
	walk->process = process;
	walk->mapping = mapping;
	walk->left = memory;
	walk->next = 0;
	walk->count = 0;
}

int page_walk_next(struct page_walk *walk, struct page_run *ret)
{
	while (walk->next == walk->count) {
		if (range_bytes(walk->left) == 0)
			return 0;
		walk->next = 0;
		walk->count = 0;
		int r = find_runs(walk);
		if (r < 0)
			return r;
	}
	*ret = walk->runs[walk->next++];
	return 1;
}

/* Reads the runs one behind the other, in one call. Gives how many bytes it could read. */
static size_t read_by_pid(const struct process *process, const struct page_run *runs, size_t count, void *buffer)
{
	struct iovec local = { .iov_base = buffer }, remote[IOV_MAX];
	assert(count <= IOV_MAX);
	for (size_t i = 0; i < count; i++) {
		remote[i] = (struct iovec){ .iov_base = (void *)(uintptr_t)runs[i].memory.start,
			                    .iov_len = range_bytes(runs[i].memory) };
		local.iov_len += remote[i].iov_len;
	}
	ssize_t n = process_vm_readv(process->tid, &local, 1, remote, count, 0);

	/* SIGKILL frees the PID at any moment. The bytes count only if the process outlived the call. */
	if (n <= 0 || !process_exists(process))
		return 0;
	return n;
}

/* Whether a page that cannot be read is zeros in the kernel's core. One in swap may only lack the memory to come back.
 */
static bool may_be_missing(const struct process *process, struct page_run run)
{
	enum page_state state = PAGE_ABSENT;
	page_states_read(process, run.memory.start, 1, &state);
	return run.kind == PAGES_ON_DEMAND && state != PAGE_SWAPPED;
}

static int read_through_proc(const struct process *process, struct page_run run, char *buffer)
{
	while (range_bytes(run.memory) > 0) {
		uint64_t address = run.memory.start, length = range_bytes(run.memory);
		ssize_t n = TEMP_FAILURE_RETRY(pread(process->mem_fd, buffer, length, address));
		/*
		 * Any fault that fails gives EIO, also for want of memory. So a page is missing only if it fails
		 * twice.
		 */
		if (n < 0 && errno == EIO)
			n = TEMP_FAILURE_RETRY(pread(process->mem_fd, buffer, length, address));
		int error = errno;
		if (n == 0)
			return -ESRCH; /* the address space is gone */
		if (n < 0 && (error != EIO || !may_be_missing(process, run)))
			return -error;

		if (n < 0) {
			n = MIN(page_bytes() - address % page_bytes(), length);
			memset(buffer, 0, n);
		}
		buffer += n;
		run.memory.start += n;
	}
	return 0;
}

static int read_from_file(const struct mapping *mapping, struct range memory, char *buffer)
{
	uint64_t offset = mapping->offset + (memory.start - mapping->memory.start);
	ssize_t n = pread_full(mapping->file_fd, buffer, range_bytes(memory), offset);
	if (n < 0)
		return n;
	memset(buffer + n, 0, range_bytes(memory) - n); /* past the file's end */
	return 0;
}

/* Every process has the same vsyscall page, and /proc serves none. Unless it is readable, a core has zeros. */
static void read_vsyscall(const struct mapping *mapping, struct range memory, char *buffer)
{
	memset(buffer, 0, range_bytes(memory));
	if (!mapping->readable)
		return;
	for (size_t i = 0; i < range_bytes(memory); i++)
		buffer[i] = ((const volatile char *)(uintptr_t)memory.start)[i];
}

const struct memory_copy *memory_find_copy(const struct process *process, struct range memory)
{
	FOREACH_N(copy, process->copies, process->copy_count)
		if (copy->memory.start <= memory.start && memory.end <= copy->memory.end)
			return copy;
	return NULL;
}

int memory_read_run(const struct process *process, struct page_run run, bool by_pid, void *buffer)
{
	const struct mapping *mapping = maps_find(&process->maps, run.memory.start);
	if (mapping && mapping->is_vsyscall) {
		read_vsyscall(mapping, run.memory, buffer);
		return 0;
	}
	if (mapping && run.kind == PAGES_IN_FILE)
		return read_from_file(mapping, run.memory, buffer);

	const struct memory_copy *copy = memory_find_copy(process, run.memory);
	if (copy && copy->bytes) {
		memcpy(buffer, copy->bytes + (run.memory.start - copy->memory.start), range_bytes(run.memory));
		return 0;
	}

	size_t done = 0;
	if (by_pid && run.kind == PAGES_RESIDENT)
		done = read_by_pid(process, &run, 1, buffer);
	run.memory.start += done;
	return read_through_proc(process, run, (char *)buffer + done);
}

int memory_read_runs(const struct process *process, const struct page_run *runs, size_t count, void *buffer)
{
	char *next = buffer;
	for (size_t i = 0; i < count;) {
		size_t end = i;
		while (end < count && end - i < IOV_MAX && runs[end].kind == PAGES_RESIDENT)
			end++;
		size_t read_bytes = 0;
		if (end > i)
			read_bytes = read_by_pid(process, runs + i, end - i, next);

		/* What that call has not brought is read run by run. */
		for (end = MAX(end, i + 1); i < end; i++) {
			uint64_t length = range_bytes(runs[i].memory);
			int r = 0;
			if (read_bytes < length)
				r = memory_read_run(process, runs[i], false, next);
			if (r < 0)
				return r;
			read_bytes = sub_or_zero(read_bytes, length);
			next += length;
		}
	}
	return 0;
}

static void add_pages_not_in_ram(struct ranges *ranges, const struct process *process, struct range memory)
{
	enum page_state states[4096];
	uint64_t page = page_bytes();
	for (uint64_t start = memory.start; start < memory.end; start += COUNT(states) * page) {
		size_t count = MIN(COUNT(states), align_up(memory.end - start, page) / page);
		bool is_known = page_states_read(process, start, count, states) >= 0;
		for (size_t i = 0; i < count; i++) {
			if (is_known && states[i] != PAGE_ABSENT && states[i] != PAGE_SWAPPED)
				continue;
			struct range missing = { .start = start + i * page, .end = start + (i + 1) * page };
			if (ranges->count > 0 && ranges->items[ranges->count - 1].end == missing.start)
				ranges->items[ranges->count - 1].end = missing.end;
			else
				ranges_add(ranges, missing);
		}
	}
}

void memory_add_unreadable(struct ranges *ranges, const struct process *process, struct range memory)
{
	if (range_bytes(memory) == 0)
		return;
	const struct mapping *mapping = maps_find(&process->maps, memory.start);
	if (!mapping || memory.end > mapping->memory.end || !mapping->readable || mapping->backing == BACKING_DEVICE ||
	    key_scan_guards(process->keys, memory.start))
		ranges_add(ranges, memory);
	else if (mapping->backing == BACKING_REMOTE)
		add_pages_not_in_ram(ranges, process, memory);
}
