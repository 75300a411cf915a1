/* Kinds of memory and of other state that the crasher can take on. Each fails loudly if the kernel refuses. */
#include "traits.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <err.h>
#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "heap.h"

#define PAGE ((uint64_t)getpagesize())
#define REGION (UINT64_C(4) << 20)
#define RW (PROT_READ | PROT_WRITE)
#define GUARD_INSTALL 102                      /* for madvise(), from Linux 6.13 */
#define RING_IN_OWN_MEMORY (UINT32_C(1) << 14) /* IORING_SETUP_NO_MMAP, from Linux 6.5 */
#define CHECK(call) ((call) < 0 ? err(3, "%s", #call) : (void)0)

void *trait_in_use;

/* The newest mapping, for the word "protect". */
static char *last_memory;
static uint64_t last_bytes;

static char *map(uint64_t bytes, int flags, int fd)
{
	char *memory = mmap(NULL, bytes, RW, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	CHECK(memory == MAP_FAILED ? -1 : 0);
	last_memory = memory;
	last_bytes = bytes;
	return memory;
}

/* Every third page of the first half, so that data and holes alternate. */
static char *touch(char *memory)
{
	for (uint64_t at = 0; at < REGION / 2; at += 3 * PAGE)
		heap_fill(&(struct heap){ .random = true }, (uint64_t *)(memory + at), at, PAGE);
	return memory;
}

static char *private_region(void)
{
	char *memory = map(REGION, MAP_PRIVATE, -1);
	CHECK(madvise(memory, REGION, MADV_NOHUGEPAGE));
	return touch(memory);
}

/* Shorter than its mapping, so the last pages cannot be faulted in. */
static int data_file(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
	CHECK(write(fd, private_region(), REGION - 5 * PAGE - 100));
	return fd;
}

/* The text is given backwards, so that the command line does not hold it. */
static char *plant(const char *backwards)
{
	char *memory = private_region();
	for (size_t i = 0, length = strlen(backwards); i < length; i++)
		memory[i] = backwards[length - 1 - i];
	return memory;
}

static void register_userfaultfd(char *memory)
{
	int fd = syscall(SYS_userfaultfd, 0);
	CHECK(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	CHECK(ioctl(fd, UFFDIO_REGISTER,
	            &(struct uffdio_register){ { (uintptr_t)memory, REGION }, UFFDIO_REGISTER_MODE_MISSING }));
}

static void swap_out(void)
{
	char *memory = private_region();
	uint64_t entry = 0;
	int fd = open("/proc/self/pagemap", O_RDONLY);
	for (int i = 0; i < 100 && !(entry >> 62 & 1); i++) {
		CHECK(madvise(memory, REGION, MADV_PAGEOUT));
		CHECK(pread(fd, &entry, sizeof(entry), (uintptr_t)memory / PAGE * 8));
	}
	CHECK(entry >> 62 & 1 ? 0 : -1);
}

static void scribble(int signal_number)
{
	(void)signal_number;
	memset(last_memory, 'X', last_bytes);
}

static bool apply_memory(const char *name, const char *value)
{
	if (!strcmp(name, "secret")) {
		plant(value);
	} else if (!strcmp(name, "dontdump")) {
		CHECK(madvise(plant(value), REGION, MADV_DONTDUMP));
	} else if (!strcmp(name, "protnone")) {
		CHECK(mprotect(private_region(), REGION, PROT_NONE));
	} else if (!strcmp(name, "protect")) {
		CHECK(mprotect(last_memory, last_bytes, !strcmp(value, "writeonly") ? PROT_WRITE : PROT_NONE));
	} else if (!strcmp(name, "striped")) {
		char *memory = map(parse_size(value), MAP_PRIVATE, -1);
		CHECK(madvise(memory, parse_size(value), MADV_NOHUGEPAGE));
		for (uint64_t at = 0; at < parse_size(value); at += 2 * PAGE)
			heap_fill(&(struct heap){ .random = true }, (uint64_t *)(memory + at), at, PAGE);
	} else if (!strcmp(name, "cleanfile")) {
		map(REGION, MAP_PRIVATE, data_file(value));
	} else if (!strcmp(name, "execonly")) {
		CHECK(mprotect(plant(value), REGION, PROT_EXEC));
	} else if (!strcmp(name, "pkey")) {
		CHECK(pkey_mprotect(plant(value), REGION, RW, pkey_alloc(0, PKEY_DISABLE_ACCESS)));
	} else if (!strcmp(name, "guard")) {
		CHECK(madvise(last_memory + PAGE, PAGE, GUARD_INSTALL));
	} else if (!strcmp(name, "sparsefile")) {
		int fd = open(value, O_RDWR | O_CREAT, 0600);
		CHECK(ftruncate(fd, 256 * REGION));
		map(256 * REGION, MAP_PRIVATE, fd)[PAGE] = 1;
	} else if (!strcmp(name, "node")) {
		CHECK(syscall(SYS_set_mempolicy, MPOL_BIND, &(unsigned long){ 1UL << parse_size(value) }, 8));
	} else if (!strcmp(name, "zeropage")) {
		volatile const char *memory = private_region();
		for (uint64_t at = 0; at < REGION; at += PAGE)
			(void)memory[at];
	} else if (!strcmp(name, "swapped")) {
		swap_out();
	} else if (!strcmp(name, "shared")) {
		touch(map(*value ? parse_size(value) : REGION, MAP_SHARED | MAP_NORESERVE, -1));
	} else if (!strcmp(name, "sysv")) {
		int id = shmget(IPC_PRIVATE, REGION, 0600);
		last_memory = touch(shmat(id, NULL, 0));
		last_bytes = REGION;
		CHECK(shmctl(id, IPC_RMID, NULL));
	} else if (!strcmp(name, "hugetlb")) {
		touch(map(REGION, MAP_HUGETLB | (*value ? MAP_SHARED : MAP_PRIVATE), -1));
	} else if (!strcmp(name, "thp")) {
		char *memory = map(2 * REGION, MAP_PRIVATE, -1);
		CHECK(madvise(memory, 2 * REGION, MADV_HUGEPAGE));
		memory += -(uintptr_t)memory % (REGION / 2);
		touch(memory);
		CHECK(*value ? mprotect(memory, REGION, PROT_NONE) : 0);
	} else if (!strcmp(name, "privatefile")) {
		map(REGION, MAP_PRIVATE, data_file(value))[PAGE] = 1;
	} else if (!strcmp(name, "sharedfile")) {
		map(REGION, MAP_SHARED, data_file(value))[PAGE] = 1;
	} else if (!strcmp(name, "sharedread")) {
		CHECK(mmap(NULL, REGION, PROT_READ, MAP_SHARED, open(value, O_RDONLY), 0) == MAP_FAILED ? -1 : 0);
	} else if (!strcmp(name, "readfile")) {
		int fd = open(value, O_RDONLY);
		CHECK(mprotect(map(REGION, MAP_PRIVATE, fd), REGION, PROT_READ | PROT_EXEC));
		close(fd);
	} else if (!strcmp(name, "scribble")) {
		/* A peer that changes a file through its mapping, at SIGUSR2, which moves none of the file's times. */
		int fd = open(value, O_RDWR);
		memset(map(REGION, MAP_SHARED, fd), 'b', REGION);
		close(fd);
		signal(SIGUSR2, scribble);
	} else if (!strcmp(name, "device")) {
		int fd = open(value, O_RDWR | O_EXCL);
		CHECK(fd);
		map(REGION, MAP_SHARED, fd);
		close(fd);
	} else if (!strcmp(name, "reserve")) {
		CHECK(madvise(map(parse_size(value), MAP_PRIVATE, -1), parse_size(value), MADV_DONTDUMP));
	} else if (!strcmp(name, "uffd")) {
		register_userfaultfd(private_region());
		register_userfaultfd(touch(map(REGION, MAP_SHARED, -1)));
	} else if (!strcmp(name, "mappings")) {
		uint64_t count = parse_size(value);
		char *memory = map(count * PAGE, MAP_PRIVATE | MAP_NORESERVE, -1);
		for (uint64_t i = 0; i < count; i += 2) {
			if (i % 128 == 0)
				memory[i * PAGE] = 1;
			CHECK(mprotect(memory + i * PAGE, PAGE, PROT_READ));
		}
	} else {
		return false;
	}
	return true;
}

static int idle(void *unused)
{
	(void)unused;
	return syscall(SYS_nanosleep, &(struct timespec){ .tv_sec = 5 }, NULL);
}

static void hold_robust_mutex(void)
{
	pthread_mutex_t *mutex = (pthread_mutex_t *)map(PAGE, MAP_PRIVATE, -1);
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	CHECK(-pthread_mutex_init(mutex, &attributes));
	CHECK(-pthread_mutex_lock(mutex));
}

/* value is "polling" for a request that never ends, "files" for a registered file, or "" for neither. */
static void map_ring(const char *value)
{
	struct io_uring_params ring = { 0 };
	int fd = syscall(SYS_io_uring_setup, 4, &ring), ends[2];
	char *queue = map(PAGE, MAP_SHARED, fd);
	CHECK(pipe(ends));
	if (!strcmp(value, "files"))
		CHECK(syscall(SYS_io_uring_register, fd, IORING_REGISTER_FILES, ends, 1));
	if (strcmp(value, "polling") != 0)
		return;

	struct io_uring_sqe *request = mmap(NULL, PAGE, RW, MAP_SHARED, fd, IORING_OFF_SQES);
	CHECK(request == MAP_FAILED ? -1 : 0);
	*request = (struct io_uring_sqe){ .opcode = IORING_OP_POLL_ADD, .fd = ends[0], .poll_events = POLLIN };
	*(volatile unsigned *)(queue + ring.sq_off.tail) = 1;
	CHECK(syscall(SYS_io_uring_enter, fd, 1, 0, 0, NULL, 0) == 1 ? 0 : -1);
}

/* The kernel writes the end of a request there when the process exits. No mapping shows such a ring. */
static void put_ring_in_own_memory(void)
{
	char *queues = map(REGION, MAP_PRIVATE, -1), *requests = map(REGION, MAP_PRIVATE, -1);
	struct io_uring_params ring = { .flags = RING_IN_OWN_MEMORY };
	/* The last member of each, which older headers call resv2. */
	memcpy((char *)(&ring.sq_off + 1) - sizeof(requests), &requests, sizeof(requests));
	memcpy((char *)(&ring.cq_off + 1) - sizeof(queues), &queues, sizeof(queues));
	int fd = syscall(SYS_io_uring_setup, 4, &ring), ends[2];
	CHECK(fd);
	CHECK(pipe(ends));
	*(struct io_uring_sqe *)requests =
		(struct io_uring_sqe){ .opcode = IORING_OP_POLL_ADD, .fd = ends[0], .poll_events = POLLIN };
	*(volatile unsigned *)(queues + ring.sq_off.tail) = 1;
	CHECK(syscall(SYS_io_uring_enter, fd, 1, 0, 0, NULL, 0) == 1 ? 0 : -1);
}

/* value has the real, effective and saved UID, the same of the GID, and the capabilities to keep. */
static void take_ids(const char *value)
{
	unsigned ids[6], kept;
	// NOLINTNEXTLINE(cert-err34-c)
	CHECK(sscanf(value, "%u,%u,%u,%u,%u,%u,%u", ids, ids + 1, ids + 2, ids + 3, ids + 4, ids + 5, &kept) - 7);
	CHECK(prctl(PR_SET_KEEPCAPS, 1));
	CHECK(setgroups(0, NULL));
	CHECK(setresgid(ids[3], ids[4], ids[5]));
	CHECK(setresuid(ids[0], ids[1], ids[2]));
	struct __user_cap_data_struct sets[2] = { { .permitted = kept } };
	CHECK(syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3 }, sets));
	CHECK(prctl(PR_SET_DUMPABLE, 1));
}

static void listen_on(int port)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	CHECK(listen(fd, 1));
}

static bool apply_state(const char *name, const char *value)
{
	if (!strcmp(name, "filter")) {
		CHECK(dprintf(open("/proc/self/coredump_filter", O_WRONLY), "%s", value));
	} else if (!strcmp(name, "name")) {
		CHECK(prctl(PR_SET_NAME, value));
	} else if (!strcmp(name, "load")) {
		glob_t libraries;
		CHECK(-glob(value, 0, NULL, &libraries));
		for (size_t i = 0; i < libraries.gl_pathc; i++)
			CHECK(dlopen(libraries.gl_pathv[i], RTLD_NOW) ? 0 : -1);
	} else if (!strcmp(name, "through")) {
		/* The function of plugin.c, which calls back. */
		void *library = dlopen(value, RTLD_NOW);
		CHECK(library ? 0 : -1);
		((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(abort);
	} else if (!strcmp(name, "robust")) {
		hold_robust_mutex();
	} else if (!strcmp(name, "listen")) {
		listen_on(parse_size(value));
	} else if (!strcmp(name, "lockfile")) {
		CHECK(flock(open(value, O_RDWR | O_CREAT, 0600), LOCK_EX | LOCK_NB));
	} else if (!strcmp(name, "mappedflock") || !strcmp(name, "mappedofd")) {
		/* Only the mapping is left to hold the lock. */
		int fd = data_file(value);
		CHECK(!strcmp(name, "mappedflock") ? flock(fd, LOCK_SH)
		                                   : fcntl(fd, F_OFD_SETLK, &(struct flock){ F_WRLCK }));
		map(REGION, MAP_SHARED, fd);
		close(fd);
	} else if (!strcmp(name, "uring")) {
		map_ring(value);
	} else if (!strcmp(name, "ownring")) {
		put_ring_in_own_memory();
	} else if (!strcmp(name, "tidword")) {
		syscall(SYS_set_tid_address, trait_in_use = private_region());
	} else if (!strcmp(name, "ids")) {
		take_ids(value);
	} else if (!strcmp(name, "undumpable")) {
		CHECK(prctl(PR_SET_DUMPABLE, 0));
	} else if (!strcmp(name, "userns")) {
		CHECK(unshare(CLONE_NEWUSER));
	} else if (!strcmp(name, "aio")) {
		CHECK(syscall(SYS_io_setup, 4, &(unsigned long){ 0 }));
	} else if (!strcmp(name, "sharevm")) {
		CHECK(clone(idle, map(REGION, MAP_PRIVATE, -1) + REGION, CLONE_VM | SIGCHLD, NULL));
	} else {
		return false;
	}
	return true;
}

bool trait_apply(const char *word)
{
	char name[32];
	size_t length = strcspn(word, "=");
	snprintf(name, sizeof(name), "%.*s", (int)length, word);
	const char *value = word + length + (word[length] == '=');
	return apply_memory(name, value) || apply_state(name, value);
}
