/* The score is the kernel's own, from oom_badness() in mm/oom_kill.c. */
#include "handler/release/oom_order.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/mman.h>

#define FILE_BYTES (2 * MIB)
#define MAPPINGS_AT_ONCE 128
#define LOOK_EVERY_USEC SEC

static uint64_t read_score(const char *pid)
{
	AUTO_FREE char *path = text_format("/proc/%s/oom_score", pid), *line = read_line_at(AT_FDCWD, path);
	return strtoull(line ?: "0", NULL, 10);
}

/* Other handlers are no rivals: two would only outbid each other. */
static uint64_t find_rival_score(void)
{
	uint64_t highest = 0;
	AUTO_FREE char *own_name = read_line_at(AT_FDCWD, "/proc/self/comm");
	AUTO_DIR DIR *proc = dir_open(AT_FDCWD, "/proc");
	for (const char *pid; (pid = dir_next(proc));) {
		if (!text_to_number(pid, &(uint64_t){ 0 }))
			continue;
		uint64_t score = read_score(pid);
		if (score <= highest)
			continue;
		AUTO_FREE char *path = text_format("%s/comm", pid), *name = read_line_at(dirfd(proc), path);
		if (!streq(name, own_name))
			highest = score;
	}
	return highest;
}

void oom_order_keep(struct oom_order *order)
{
	if (clock_monotonic() >= order->next_look_usec) {
		order->rival_score = find_rival_score();
		order->next_look_usec = clock_deadline(LOOK_EVERY_USEC);
	}

	for (int i = 0; i < MAPPINGS_AT_ONCE && read_score("self") <= order->rival_score; i++) {
		if (order->fd < 0) {
			order->fd = memfd_create("corecatch-weight", MFD_CLOEXEC);
			file_resize(order->fd, FILE_BYTES);
		}
		void *start = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED | MAP_POPULATE, order->fd, 0);
		if (start == MAP_FAILED)
			return;
		ranges_add(&order->mappings,
		           (struct range){ .start = (uintptr_t)start, .end = (uintptr_t)start + FILE_BYTES });
	}
}

void oom_order_close(struct oom_order *order)
{
	FOREACH_N(mapping, order->mappings.items, order->mappings.count)
		munmap((void *)(uintptr_t)mapping->start, FILE_BYTES);
	ranges_free(&order->mappings);
	fd_close(&order->fd);
}
