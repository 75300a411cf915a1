/* The memory of a process: which pages hold data, and their bytes as the kernel's core would have them. */
#include "process/memory.h"

#include <sys/ioctl.h>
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
	SCAN_ZERO_PAGE = 1 << 5
};

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define VSYSCALL_ADDRESS UINT64_C(0xffffffffff600000)

uint64_t page_bytes(void)
{
	return sysconf(_SC_PAGESIZE);
}

bool pagemap_can_scan(int pagemap_fd)
{
	return ioctl(pagemap_fd, SCAN_IOCTL, &(struct scan_request){ .size = sizeof(struct scan_request) }) >= 0;
}

static int fill_by_scan(struct page_walk *walk)
{
	struct scan_region regions[PAGE_RUNS_MAX] = { 0 };
	struct scan_request request = {
		.size = sizeof(request),
		.start = walk->left.start,
		.end = walk->left.end,
		.regions = (uintptr_t)regions,
		.region_count = COUNT(regions),
		.max_pages = 16384, /* so that the copy can start before the walk has ended */
		.inverted = SCAN_ZERO_PAGE,
		.all_of = SCAN_ZERO_PAGE,
		.any_of = SCAN_PRESENT | SCAN_SWAPPED,
		.reported = SCAN_PRESENT,
	};
	int count = ioctl(walk->process->pagemap_fd, SCAN_IOCTL, &request);
	if (count < 0 || request.walk_end <= walk->left.start)
		return -EOPNOTSUPP;

	FOREACH_N(region, regions, count)
		walk->runs[walk->count++] =
			(struct page_run){ { region->start, region->end }, region->categories != 0 };
	/* Some kernels leave walk_end behind the regions that they return. */
	walk->left.start = MAX(request.walk_end, count > 0 ? regions[count - 1].end : 0);
	return 0;
}

static int fill_by_entries(struct page_walk *walk)
{
	uint64_t entries[16384], page = page_bytes();
	size_t count = MIN(COUNT(entries), (range_bytes(walk->left) + page - 1) / page);
	int r = pread_exact(walk->process->pagemap_fd, entries, count * 8, walk->left.start / page * 8);
	if (r < 0)
		return r == -ENODATA ? -ESRCH : r;

	struct page_run *last = NULL;
	for (size_t i = 0; i < count && walk->count < PAGE_RUNS_MAX; i++, walk->left.start += page) {
		if (!(entries[i] & (ENTRY_PRESENT | ENTRY_SWAPPED)))
			continue;
		struct page_run run = { { walk->left.start, walk->left.start + page }, entries[i] & ENTRY_PRESENT };
		if (last && last->memory.end == run.memory.start && last->resident == run.resident)
			last->memory.end = run.memory.end;
		else
			*(last = &walk->runs[walk->count++]) = run;
	}
	return 0;
}

/* Anything that is not private and anonymous is read whole, but for the holes of shared memory. */
static void fill_by_file(struct page_walk *walk)
{
	const struct mapping *mapping = walk->mapping;
	uint64_t shift = mapping->memory.start - mapping->offset;
	struct range data = { walk->left.start - shift, walk->left.end - shift };

	if (mapping->holes_fd >= 0 && !file_next_data(mapping->holes_fd, data.end, &data.start, &data.end)) {
		walk->left.start = walk->left.end;
		return;
	}
	walk->left.start = MIN(walk->left.end, align_up(data.end + shift, page_bytes()));
	walk->runs[walk->count++] = (struct page_run){ { data.start + shift, walk->left.start }, false };
}

int page_walk_next(struct page_walk *walk, struct page_run *ret)
{
	enum backing backing = walk->mapping->backing;

	while (walk->next == walk->count) {
		if (range_bytes(walk->left) == 0)
			return 0;
		walk->next = walk->count = 0;

		int r = 0;
		if (backing != BACKING_ANONYMOUS && backing != BACKING_HUGE_ANONYMOUS)
			fill_by_file(walk);
		else if (backing == BACKING_HUGE_ANONYMOUS || fill_by_scan(walk) < 0)
			r = fill_by_entries(walk);
		if (r < 0)
			return r;
	}
	*ret = walk->runs[walk->next++];
	return 1;
}

static size_t read_by_pid(const struct process *process, struct range memory, void *buffer)
{
	struct iovec local = { buffer, range_bytes(memory) };
	struct iovec remote = { (void *)(uintptr_t)memory.start, local.iov_len };
	ssize_t n = process_vm_readv(process->tid, &local, 1, &remote, 1, 0);

	/* SIGKILL frees the PID at any moment. The bytes count only if the process outlived the call. */
	return n > 0 && process_exists(process) ? n : 0;
}

/* Any fault that fails gives EIO, also for want of memory. So a page counts as missing only if it fails twice. */
static ssize_t read_by_file(const struct process *process, void *buffer, size_t length, uint64_t address)
{
	ssize_t n = TEMP_FAILURE_RETRY(pread(process->mem_fd, buffer, length, address));
	return n < 0 && errno == EIO ? TEMP_FAILURE_RETRY(pread(process->mem_fd, buffer, length, address)) : n;
}

int memory_read_run(const struct process *process, struct page_run run, bool by_pid, void *buffer)
{
	uint64_t length = range_bytes(run.memory), page = page_bytes();
	char *out = buffer;

	/* Every process has the same vsyscall page, and /proc serves none. Unless it is readable, a core has zeros. */
	if (run.memory.start == VSYSCALL_ADDRESS) {
		const struct mapping *mapping = maps_find(&process->maps, run.memory.start);
		for (size_t i = 0; i < length; i++)
			out[i] = mapping && mapping->readable ? ((const volatile char *)(uintptr_t)run.memory.start)[i]
			                                      : 0;
		return 0;
	}

	for (size_t done = by_pid && run.resident ? read_by_pid(process, run.memory, buffer) : 0; done < length;) {
		uint64_t address = run.memory.start + done;
		ssize_t n = read_by_file(process, out + done, length - done, address);
		if (n == 0)
			return -ESRCH;
		if (n < 0 && (errno != EIO || run.resident))
			return last_error();

		/* The kernel writes zeros for a page that it cannot fault in, such as one past its file's end. */
		if (n < 0) {
			n = MIN(page - address % page, length - done);
			memset(out + done, 0, n);
		}
		done += n;
	}
	return 0;
}

static bool is_present(const struct process *process, struct range memory)
{
	uint64_t page = page_bytes(), entry;
	for (uint64_t index = memory.start / page; index * page < memory.end; index++)
		if (pread_exact(process->pagemap_fd, &entry, sizeof(entry), index * 8) < 0 || !(entry & ENTRY_PRESENT))
			return false;
	return true;
}

int memory_read(void *context, void *buffer, size_t length, uint64_t address)
{
	const struct process *process = context;
	const struct mapping *mapping = maps_find(&process->maps, address);
	struct range memory = { address, add_or_max(address, length) };

	if (!mapping || memory.end > mapping->memory.end || mapping->has_key || !mapping->readable ||
	    mapping->backing == BACKING_DEVICE || (mapping->backing == BACKING_REMOTE && !is_present(process, memory)))
		return -EFAULT;
	return pread_exact(process->mem_fd, buffer, length, address);
}
