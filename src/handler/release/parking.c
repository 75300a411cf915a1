/*
 * A read of /proc/PID/mem holds a reference to the address space until it returns: mem_rw() in fs/proc/base.c takes
 * one with mmget_not_zero(), and copies to the caller's buffer before its mmput().
 *
 * So a thread reads one byte into a page whose fault nobody answers, and stays parked in handle_userfault() while the
 * process exits. No kernel document promises this, which is why the parking is confirmed. If it failed all the same,
 * the later reads would fail too.
 */
#include "handler/release/parking.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "process/memory.h"

#define PARKING_TIMEOUT_USEC SEC

static bool can_read(const struct process *process, uint64_t address)
{
	char byte;
	return pread_exact(process->mem_fd, &byte, 1, address) >= 0;
}

/*
 * A page whose read will later show whether the memory has been wiped. The stack's lowest nearly always is untouched.
 * Any other will do, since wiping makes it so. It is not read now, which would map it: its neighbour shows that it can.
 */
static uint64_t find_untouched_page(const struct process *process)
{
	uint64_t fallback = 0;
	for (size_t i = process->maps.count; i-- > 0;) {
		const struct mapping *mapping = &process->maps.items[i];
		enum page_state states[2];
		if (mapping->backing != BACKING_ANONYMOUS || !mapping->writable || !mapping->readable ||
		    range_bytes(mapping->memory) < 2 * page_bytes() ||
		    page_states_read(process, mapping->memory.start, 2, states) < 0)
			continue;

		if (states[0] == PAGE_PRIVATE)
			fallback = mapping->memory.start;
		if (states[0] == PAGE_ABSENT && states[1] == PAGE_ABSENT &&
		    can_read(process, mapping->memory.start + page_bytes()))
			return mapping->memory.start;
	}
	return fallback;
}

bool parking_prepare(struct parking *parking, const struct process *process)
{
	parking->process = process;
	parking->untouched_address = find_untouched_page(process);
	return parking->untouched_address != 0;
}

static void *stay_parked(void *argument)
{
	const struct parking *parking = argument;
	pread_full(parking->process->mem_fd, parking->page, 1, parking->read_address);
	return NULL;
}

int parking_start(struct parking *parking, uint64_t touched_address)
{
	/* Reading the untouched page would map it. */
	parking->read_address = touched_address;
	if (!can_read(parking->process, touched_address))
		parking->read_address = parking->untouched_address;
	void *page = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return last_error();
	parking->page = page;

	parking->fault_fd = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	struct uffdio_register registration = {
		.range = { .start = (uintptr_t)page, .len = page_bytes() },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	if (parking->fault_fd < 0 ||
	    ioctl(parking->fault_fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) < 0 ||
	    ioctl(parking->fault_fd, UFFDIO_REGISTER, &registration) < 0)
		return last_error();
	int r = thread_start(&parking->thread, stay_parked, parking);
	if (r < 0)
		return r;
	parking->has_thread = true;

	struct uffd_msg message;
	r = fd_wait(parking->fault_fd, POLLIN, clock_deadline(PARKING_TIMEOUT_USEC));
	if (r < 0)
		return r;
	if (read(parking->fault_fd, &message, sizeof(message)) < 0)
		return last_error();
	if (message.event != UFFD_EVENT_PAGEFAULT)
		return -EPROTO;
	return 0;
}

void parking_leave(struct parking *parking)
{
	/* Once the OOM reaper has been at an address space, every new fault in it fails. A passing failure does not
	 * repeat. */
	if (parking->fault_fd >= 0 && !can_read(parking->process, parking->untouched_address))
		parking->was_wiped = !can_read(parking->process, parking->untouched_address);
	fd_close(&parking->fault_fd);
}

void parking_end(struct parking *parking)
{
	parking_leave(parking);
	if (TAKE(parking->has_thread, false))
		pthread_join(parking->thread, NULL);
	if (parking->page)
		munmap(TAKE(parking->page, NULL), page_bytes());
}
