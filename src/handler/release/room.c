/* Claiming room for a successor, and watching it. */
#include "handler/release/room.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/ledger.h"
#include "base/range.h"
#include "base/text.h"
#include "base/thread.h"
#include "crash/run_folder.h"

/* Each limit has a ledger of its own in the file of claims, which counts in MiB. */
#define SLOT_LENGTH (UINT64_C(1) << 26)
#define SLOT_COUNT UINT64_C(1024)
#define LEDGER_COUNT (UINT64_C(1) << 22)
#define LOCK_TIMEOUT_USEC (10 * MSEC)

/* Kubernetes waits up to five minutes before a restart, and the successor then needs time to fill its memory. */
#define AWAITED_USEC (10 * MINUTE)
#define MAX_CRASHES_NOTED 512

#define MIN_RESERVE_BYTES (16 * MIB)
#define MAX_RESERVE_BYTES (256 * MIB)
/* The watch looks again before a successor that allocates this fast could have used the room up. */
#define FASTEST_BYTES_PER_USEC 16000
#define MIN_PAUSE_USEC MSEC
#define MAX_PAUSE_USEC (100 * MSEC)

/*
 * A crashed process leaves memory free that its successor will want, maybe only after the handler has ended. So each
 * crash notes how much was in use under its limits, and for some minutes that much is expected to be in use again.
 */
struct vacancy {
	uint64_t limit_id, program;
	uint64_t boottime_usec; /* 0 for a free place */
	uint64_t used_bytes, freed_bytes;
};

struct vacancies {
	struct vacancy places[MAX_CRASHES_NOTED];
};

static const enum hold_reason reason_by_kind[] = {
	[LIMIT_MACHINE] = HOLD_MACHINE_MEMORY, [LIMIT_NODES] = HOLD_NODE_MEMORY,
	[LIMIT_CGROUP] = HOLD_CGROUP_MEMORY,   [LIMIT_COMMIT] = HOLD_COMMIT_LIMIT,
	[LIMIT_FILESYSTEM] = HOLD_FILE_SPACE,
};

/*
 * Should the machine run out of memory before the watch can act, the OOM killer has to choose the handler, whose death
 * frees what it keeps. The highest oom_score_adj does not see to that: Kubernetes gives it to every BestEffort pod too,
 * and the kernel then goes by RSS, in which a kept address space does not count. So the handler maps one small file
 * over and over, which counts each time and takes next to no memory, until its score is the highest.
 */
struct oom_order {
	uint64_t rival_score, next_look_usec;
	int fd;
	struct ranges mappings;
};

#define OOM_ORDER_NONE ((struct oom_order){ .fd = -1 })

/* The score is the kernel's own, from oom_badness() in mm/oom_kill.c. */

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

/* Each call takes a few milliseconds at most, and does a part of that. */
static void oom_order_keep(struct oom_order *order)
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

static void oom_order_close(struct oom_order *order)
{
	FOREACH_N(mapping, order->mappings.items, order->mappings.count)
		munmap((void *)(uintptr_t)mapping->start, FILE_BYTES);
	ranges_free(&order->mappings);
	fd_close(&order->fd);
}

/* Only the want of memory gets a program killed. */
static bool is_memory(const struct room_limit *limit)
{
	return limit->kind == LIMIT_MACHINE || limit->kind == LIMIT_NODES || limit->kind == LIMIT_CGROUP;
}

/* A cgroup can have two limits, which lie side by side and share their claims. */
static bool repeats_last(const struct limits *limits, const struct room_limit *limit)
{
	return limit > limits->items && limit[-1].id == limit->id;
}

/* With less room than this the old memory is given up. It lasts while the watch notices that, and the kernel frees. */
static uint64_t reserve_bytes(const struct room_limit *limit)
{
	if (!is_memory(limit))
		return 0;
	return MIN(MAX(limit->bytes / 16, MIN_RESERVE_BYTES), MAX_RESERVE_BYTES);
}

/* Under a limit of memory. Page cache does not count. */
static uint64_t used_bytes(const struct room_limit *limit, struct room room)
{
	return sub_or_zero(limit->bytes, add_or_max(room.bytes, room.dirty_bytes));
}

/* Two limits that share a ledger by chance count each other's claims, which errs on the safe side. */
static struct ledger ledger_of(int fd, const struct room_limit *limit)
{
	return (struct ledger){ .fd = fd,
		                .first_offset = (1 + limit->id % LEDGER_COUNT) * SLOT_COUNT * SLOT_LENGTH,
		                .slot_count = SLOT_COUNT,
		                .slot_length = SLOT_LENGTH };
}

/* The claims are read first. One that has ended by then has also freed its memory. */
static int measure(int fd, const struct room_limit *limit, uint64_t *ret_claimed_bytes, struct room *ret)
{
	struct claim_totals claims;
	int r = ledger_sum(ledger_of(fd, limit), 0, &claims);
	if (r < 0)
		return r;
	*ret_claimed_bytes = claims.total * MIB;
	return limit_measure(limit, ret);
}

/* The file of claims holds them as its bytes. */
static void vacancies_read(int fd, struct vacancies *ret)
{
	*ret = (struct vacancies){ 0 };
	pread_full(fd, ret, sizeof(*ret), 0);
	uint64_t now_usec = clock_read(CLOCK_BOOTTIME);
	FOREACH(vacancy, ret->places)
		if (vacancy->boottime_usec + AWAITED_USEC < now_usec)
			*vacancy = (struct vacancy){ 0 };
}

/* How much the successors have yet to take. */
static uint64_t awaited_bytes(const struct vacancies *vacancies, const struct room_limit *limit, struct room room)
{
	uint64_t most_used_bytes = 0, freed_bytes = 0;
	FOREACH(vacancy, vacancies->places) {
		if (vacancy->limit_id != limit->id)
			continue;
		most_used_bytes = MAX(most_used_bytes, vacancy->used_bytes);
		freed_bytes = add_or_max(freed_bytes, vacancy->freed_bytes);
	}
	/* What other programs have given back meanwhile is really free. */
	return MIN(sub_or_zero(most_used_bytes, used_bytes(limit, room)), freed_bytes);
}

/* Device numbers would miss an overlay or a subvolume. Two filesystems of the very same size only cost some room. */
static uint64_t taken_by_core(struct room_need need, const struct room_limit *limit, struct room room)
{
	struct statvfs filesystem;
	if (limit->kind != LIMIT_FILESYSTEM || fstatvfs(limit->fd, &filesystem) < 0 ||
	    known_or(need.store.total_blocks, filesystem.f_blocks) != filesystem.f_blocks)
		return 0;
	uint64_t floor_bytes = disk_size_bytes(need.store.keep_free, filesystem.f_blocks * filesystem.f_frsize);
	return MIN(need.core_bytes, sub_or_zero(room.bytes, floor_bytes));
}

static struct shortage find_shortage(int fd, struct room_need need)
{
	struct vacancies vacancies;
	vacancies_read(fd, &vacancies);
	FOREACH_N(limit, need.limits->items, need.limits->count) {
		uint64_t taken_bytes = 0;
		struct room room;
		if (measure(fd, limit, &taken_bytes, &room) < 0)
			return (struct shortage){ .reason = HOLD_ROOM_UNKNOWN };
		if (is_memory(limit))
			taken_bytes += awaited_bytes(&vacancies, limit, room);
		taken_bytes += taken_by_core(need, limit, room);
		if (room.bytes < taken_bytes + limit->needed_bytes + reserve_bytes(limit))
			return (struct shortage){ .reason = reason_by_kind[limit->kind],
				                  .needed_bytes = limit->needed_bytes };
	}
	return (struct shortage){ .reason = HOLD_NONE };
}

struct shortage room_check(struct room_need need)
{
	AUTO_CLOSE int fd = run_file_open(RUN_CLAIMS_FILE, O_RDONLY, 0);
	return find_shortage(fd, need);
}

/*
 * The claim is published before the room is checked, so two handlers never count the same room. The lock only keeps
 * both from giving way, and is therefore not waited for long.
 */
enum hold_reason room_claim(struct room_need need, int *ret_fd)
{
	AUTO_CLOSE int fd = run_file_open(RUN_CLAIMS_FILE, O_RDWR | O_CREAT, 0600);
	struct lock lock = { 0 };
	lock_byte(&lock, &fd, F_WRLCK, 0, LOCK_TIMEOUT_USEC);
	FOREACH_N(limit, need.limits->items, need.limits->count)
		if (!repeats_last(need.limits, limit) &&
		    ledger_set_claim(ledger_of(fd, limit), &(struct claim){ 0 }, limit->needed_bytes / MIB + 1) < 0)
			return HOLD_ROOM_UNKNOWN;

	enum hold_reason reason = find_shortage(fd, need).reason;
	lock_release(&lock);
	if (reason == HOLD_NONE)
		*ret_fd = TAKE(fd, -1);
	return reason;
}

/* A process that has started since an earlier crash of its program is that one's successor, and so takes its place. */
static struct vacancy *choose_place(struct vacancies *vacancies, const struct vacancy *new, uint64_t started_usec)
{
	struct vacancy *oldest = vacancies->places;
	FOREACH(vacancy, vacancies->places) {
		if (vacancy->limit_id == new->limit_id && vacancy->program == new->program &&
		    vacancy->boottime_usec <= started_usec)
			return vacancy;
		if (vacancy->boottime_usec < oldest->boottime_usec)
			oldest = vacancy;
	}
	return oldest;
}

void room_keep_for_successor(const struct process *process, const char *program)
{
	uint64_t freed_bytes = process_private_bytes(process) + process_status_bytes(process, "RssShmem:") +
	                       process_status_bytes(process, "VmPTE:");
	if (freed_bytes < EARLY_THRESHOLD_BYTES)
		return;

	AUTO(limits_close) struct limits limits = { 0 };
	limits_add_nodes(&limits, process, freed_bytes);
	limits_add_memory_of(&limits, process->dir_fd, freed_bytes);
	AUTO_CLOSE int fd = run_file_open(RUN_CLAIMS_FILE, O_RDWR | O_CREAT, 0600);
	lock_byte(&(struct lock){ 0 }, &fd, F_WRLCK, 0, LOCK_TIMEOUT_USEC);
	struct vacancies vacancies;
	vacancies_read(fd, &vacancies);

	/* A process's start is rounded down to a tick. */
	uint64_t now_usec = clock_read(CLOCK_BOOTTIME);
	uint64_t started_usec = sub_or_zero(now_usec + process_start_usec(process) + 10 * MSEC, clock_realtime());
	FOREACH_N(limit, limits.items, limits.count) {
		uint64_t claimed_bytes = 0;
		struct room room;
		if (repeats_last(&limits, limit) || measure(fd, limit, &claimed_bytes, &room) < 0)
			continue;

		/* What other handlers keep in memory will go with them. Their claims are at least as large. */
		struct vacancy vacancy = { .limit_id = limit->id,
			                   .program = hash_text(program),
			                   .boottime_usec = now_usec,
			                   .used_bytes = sub_or_zero(used_bytes(limit, room), claimed_bytes),
			                   .freed_bytes = freed_bytes };
		*choose_place(&vacancies, &vacancy, started_usec) = vacancy;
	}
	pwrite_all(fd, &vacancies, sizeof(vacancies), 0);
}

/* The kernel bounds the dirty pages of the machine, but too late for a small cgroup. */
struct allowance room_allowance(void)
{
	AUTO(limits_close) struct limits limits = { 0 };
	limits_add_own(&limits, 0);
	uint64_t least = UNLIMITED;
	FOREACH_N(limit, limits.items, limits.count) {
		struct room room;
		if (!is_memory(limit) || limit_measure(limit, &room) < 0)
			continue;
		if (limit->kind == LIMIT_MACHINE)
			least = MIN(least, room.bytes / 8);
		else
			least = MIN(least, room.bytes / 64);
	}
	return (struct allowance){ .buffer_bytes = MAX(least / 2, 256 * KIB), .dirty_bytes = MAX(least, 256 * KIB) };
}

/* The least memory above a reserve. A cgroup that has been removed limits nobody any more. */
static uint64_t spare_bytes(const struct limits *limits)
{
	uint64_t least = UNLIMITED;
	FOREACH_N(limit, limits->items, limits->count) {
		struct room room;
		if (is_memory(limit) && limit_measure(limit, &room) >= 0)
			least = MIN(least, sub_or_zero(add_or_max(room.bytes, room.dirty_bytes), reserve_bytes(limit)));
	}
	return least;
}

static void *watch_room(void *argument)
{
	struct room_watch *watch = argument;
	AUTO(oom_order_close) struct oom_order order = OOM_ORDER_NONE;
	for (uint64_t bytes; (bytes = spare_bytes(watch->limits)) > 0; oom_order_keep(&order)) {
		uint64_t usec =
			clock_deadline(MIN(MAX(bytes / FASTEST_BYTES_PER_USEC, MIN_PAUSE_USEC), MAX_PAUSE_USEC));
		struct timespec until = { .tv_sec = usec / SEC, .tv_nsec = usec % SEC * 1000 };
		if (sem_clockwait(&watch->stop, CLOCK_MONOTONIC, &until) == 0)
			return NULL;
	}
	watch->ran_short = true;
	watch->give_up(watch->context);
	return NULL;
}

int room_watch_start(struct room_watch *watch)
{
	sem_init(&watch->stop, 0, 0);
	int r = thread_start(&watch->thread, watch_room, watch);
	watch->is_running = r >= 0;
	return r;
}

void room_watch_stop(struct room_watch *watch)
{
	if (!TAKE(watch->is_running, false))
		return;
	sem_post(&watch->stop);
	pthread_join(watch->thread, NULL);
	sem_destroy(&watch->stop);
}
