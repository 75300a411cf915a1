#include "process/cgroup.h"
#include "process/memory.h"
#include "unit.h"

#include <sys/mman.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define POD "0b1f6c1e-7d1a-4a55-9d55-3a1c2b3d4e5f"
#define POD_SLICE                                      \
	"0::/kubepods.slice/kubepods-burstable.slice/" \
	"kubepods-burstable-pod0b1f6c1e_7d1a_4a55_9d55_3a1c2b3d4e5f.slice"

TEST(containers_are_known_under_both_drivers)
{
	static const char *const cases[][3] = {
		{ "0::/system.slice/docker-" ID ".scope\n", "docker", "" },
		{ "5:pids:/docker/" ID "\n0::/\n", "docker", "" },
		{ "0::/machine.slice/libpod-" ID ".scope/container\n", "podman", "" },
		{ "0::/libpod_parent/libpod-" ID "\n", "podman", "" },
		{ "0::/user.slice/user-1001.slice/user@1001.service/user.slice/libpod-" ID ".scope\n", "podman", "" },
		{ POD_SLICE "/cri-containerd-" ID ".scope\n", "containerd", POD },
		{ POD_SLICE "/crio-" ID ".scope/container\n", "cri-o", POD },
		{ "0::/kubepods/besteffort/pod" POD "/" ID "\n", "containerd", POD },
		{ "0::/kubepods/pod" POD "/crio-" ID "\n", "cri-o", POD },
		{ "0::/system.slice/containerd.service/kubepods-pod" POD ".slice:cri-containerd:" ID "\n", "containerd",
		  POD },
		/* Names that a container or a user made count for nothing. */
		{ "0::/docker/" ID "/kubepods/pod" POD "/" OTHER_ID "\n", "docker", "" },
		{ "0::/user.slice/user@1001.service/kubepods/pod" POD "/" ID "\n", "containerd", "" },
	};

	FOREACH(each, cases) {
		AUTO(cgroup_names_free) struct cgroup_names names;
		cgroup_parse((*each)[0], "/missing", &names);
		assert_string_equal(names.container_id, ID);
		assert_string_equal(names.runtime, (*each)[1]);
		assert_string_equal(names.pod_uid ?: "", (*each)[2]);
	}
}

TEST(the_outermost_unit_counts)
{
	AUTO(cgroup_names_free) struct cgroup_names names;
	cgroup_parse("0::/user.slice/user@1001.service/app.slice/sshd.service/libpod-conmon-" ID ".scope\n", "/missing",
	             &names);
	assert_string_equal(names.unit, "user@1001.service");
	assert_string_equal(names.user_unit, "sshd.service");
	assert_null(names.container_id);
}

TEST(a_unit_inside_a_machine_is_not_the_hosts)
{
	static const char *const cases[][3] = {
		{ "0::/lxc.payload.web1/system.slice/nginx.service\n", "lxc", "" },
		{ "0::/lxc/web1/ns/system.slice/nginx.service\n", "lxc", "" },
		{ "0::/machine.slice/systemd-nspawn@web1.service/payload/system.slice/nginx.service\n",
		  "systemd-nspawn", "systemd-nspawn@web1.service" },
		{ "0::/machine.slice/machine-web1.scope/payload/system.slice/nginx.service\n", "systemd-nspawn",
		  "machine-web1.scope" },
	};
	FOREACH(each, cases) {
		AUTO(cgroup_names_free) struct cgroup_names names;
		cgroup_parse((*each)[0], "/missing", &names);
		assert_string_equal(names.runtime, (*each)[1]);
		assert_string_equal(names.unit ?: "", (*each)[2]);
		assert_string_equal(names.container_id, "web1");
		assert_string_equal(names.container_unit, "nginx.service");
	}
}

TEST(only_touched_pages_are_walked_and_read)
{
	uint64_t page = page_bytes();
	char *memory = mmap(NULL, 64 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, 64 * page, MADV_NOHUGEPAGE);
	memory[3 * page] = memory[40 * page] = 7;
	mprotect(memory, 64 * page, PROT_READ);

	AUTO_CLOSE int proc_fd = open("/proc", O_PATH);
	AUTO(process_close) struct process process = PROCESS_NONE;
	assert_int_equal(process_open(&process, proc_fd, getpid(), getpid()), 0);
	assert_int_equal(process_open_memory(&process), 0);
	assert_false(process_is_dumping(&process, -1));

	uint64_t start = (uintptr_t)memory, count = 0;
	struct page_walk walk = { &process,
		                  must((void *)maps_find(&process.maps, start)),
		                  { start, start + 64 * page } };
	AUTO_FREE char *buffer = must(malloc(page));
	for (struct page_run run; page_walk_next(&walk, &run) > 0; count++) {
		assert_int_equal(run.memory.start, start + (count ? 40 : 3) * page);
		assert_int_equal(range_bytes(run.memory), page);
		assert_int_equal(memory_read_run(&process, run, true, buffer), 0);
		assert_int_equal(*buffer, 7);
	}
	assert_int_equal(count, 2);
}

/* Gives the first byte of the mapping as a capture would read it, or -errno. */
static int read_first_byte(void *memory)
{
	AUTO_CLOSE int proc_fd = open("/proc", O_PATH);
	AUTO(process_close) struct process process = PROCESS_NONE;
	assert_int_equal(process_open(&process, proc_fd, getpid(), getpid()), 0);
	assert_int_equal(process_open_memory(&process), 0);

	struct range page = { (uintptr_t)memory, (uintptr_t)memory + page_bytes() };
	struct page_walk walk;
	struct page_run run;
	page_walk_start(&walk, &process, must((void *)maps_find(&process.maps, page.start)), page);
	assert_int_equal(page_walk_next(&walk, &run), 1);

	AUTO_FREE char *buffer = must(malloc(page_bytes()));
	return memory_read_run(&process, run, true, buffer) ?: *buffer;
}

/* That takes a capability. */
static bool may_open_file_of(const char *page)
{
	AUTO_FREE char *link = text_format("/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, (uintptr_t)page,
	                                   (uintptr_t)page + page_bytes());
	AUTO_CLOSE int fd = open(link, O_PATH);
	return fd >= 0;
}

TEST(memory_without_read_permission_is_read_or_fails_but_is_never_zeros)
{
	static const int rights[] = { PROT_NONE, PROT_WRITE };
	FOREACH(each, rights) {
		char *own = mmap(NULL, page_bytes(), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		char *shared = mmap(NULL, page_bytes(), PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		*own = *shared = 7;
		mprotect(own, page_bytes(), *each);
		mprotect(shared, page_bytes(), *each);
		int through_proc = kernel_serves_protected_pages() ? 7 : -EIO;
		assert_int_equal(read_first_byte(own), through_proc);
		assert_int_equal(read_first_byte(shared), may_open_file_of(shared) ? 7 : through_proc);
	}
}

TEST(inode_0_does_not_make_a_mapping_anonymous)
{
	static char text[] = "1000-2000 rw-p 00000000 00:00 0 \n2000-3000 r-xp 00000000 00:00 0    [vdso]\n"
			     "3000-4000 rw-s 00000000 00:00 0 \n4000-5000 rw-p 00000000 08:01 7  [heap]\n";
	AUTO(maps_free) struct maps maps = { 0 };
	AUTO_FILE FILE *file = fmemopen(text, strlen(text), "r");
	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, NULL);
	assert_int_equal(maps_parse(&maps, file, &mounts), 0);
	assert_int_equal(maps.count, 4);
	for (size_t i = 0; i < maps.count; i++)
		assert_int_equal(maps.items[i].backing == BACKING_ANONYMOUS, i == 0);
}

TEST(a_file_whose_server_may_hang_is_remote_whatever_its_device)
{
	static char table[] = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 8:17 / /a rw shared:1 - fuseblk /dev/sdb1 rw\n"
			      "3 1 0:900 / /b rw - virtiofs host rw\n4 1 0:901 / /c rw - fuse.sshfs host: rw\n";
	static char text[] = "1000-2000 r-xp 00000000 00:384 7 /b/f\n2000-3000 r-xp 00000000 08:11 7 /a/f\n"
			     "3000-4000 r-xp 00000000 00:385 7 /c/f\n4000-5000 r-xp 00000000 08:01 7 /f\n";
	AUTO(maps_free) struct maps maps = { 0 };
	AUTO_FILE FILE *file = fmemopen(text, strlen(text), "r");
	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, fmemopen(table, strlen(table), "r"));
	assert_int_equal(maps_parse(&maps, file, &mounts), 0);
	assert_int_equal(maps.count, 4);
	for (size_t i = 0; i < maps.count; i++)
		assert_int_equal(maps.items[i].backing, i < 3 ? BACKING_REMOTE : BACKING_FILE);
}

RUN(cmocka_unit_test(a_file_whose_server_may_hang_is_remote_whatever_its_device),
    cmocka_unit_test(containers_are_known_under_both_drivers), cmocka_unit_test(the_outermost_unit_counts),
    cmocka_unit_test(a_unit_inside_a_machine_is_not_the_hosts),
    cmocka_unit_test(only_touched_pages_are_walked_and_read),
    cmocka_unit_test(memory_without_read_permission_is_read_or_fails_but_is_never_zeros),
    cmocka_unit_test(inode_0_does_not_make_a_mapping_anonymous))
