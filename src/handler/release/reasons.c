/* The words for each reason to hold a process. */
#include "handler/release/reasons.h"

static const struct {
	const char *text, *remedy;
} reasons[HOLD_REASON_COUNT] = {
	[HOLD_BY_SETTING] = { "Release=hold is set", "set Release=auto" },
	[HOLD_TOO_SMALL] = { "it has too little private memory to gain from that", "set Release=early" },
	[HOLD_NOT_DIRECT] = { "its memory was not read directly",
	                      "set Method=auto, and leave room for the whole core" },
	[HOLD_ARCHITECTURE] = { "it is not a 64-bit process of x86-64 or arm64", NULL },

	[HOLD_TERMINAL] = { "it has a terminal, so nothing waits to restart it", "set Release=early" },
	[HOLD_COMMAND] = { "it is a command, whose caller may go on to overwrite or unmount its files",
	                   "if its parent is a supervisor, set Release=early in a rule for it" },
	[HOLD_WRAPPER] = { "the script that started it may have a next step",
	                   "have the script start it with \"exec\", or set Release=early in a rule for it" },

	[HOLD_MACHINE_MEMORY] = { "the machine has no memory for a second copy of it",
	                          "free some memory, or add more" },
	[HOLD_NODE_MEMORY] = { "its NUMA nodes have no memory for a second copy of it", "let it use further nodes" },
	[HOLD_CGROUP_MEMORY] = { "its cgroup has no memory for a second copy of it",
	                         "raise MemoryMax= and MemoryHigh=, or the limits of its container and its pod" },
	[HOLD_COMMIT_LIMIT] = { "the kernel's commit limit has no room for a second copy of it",
	                        "raise vm.overcommit_ratio, or add swap" },
	[HOLD_FILE_SPACE] = { "a filesystem has no space for a second copy of the files that it maps",
	                      "free some space there, or make it larger" },
	[HOLD_HUGE_TMPFS] = { "a tmpfs with huge pages could fill its cgroup faster than its memory can be given up",
	                      "mount that tmpfs without huge=, and set shmem_enabled to never or advise" },
	[HOLD_ROOM_UNKNOWN] = { "the room for a second copy of it could not be measured or claimed",
	                        "mount the cgroups on /sys/fs/cgroup" },

	[HOLD_SYSV] = { "it has SysV shared memory of its own, which its successor would find in use",
	                "none is needed for its children, such as PostgreSQL's backends, which only inherit that "
	                "memory" },
	[HOLD_HUGE_PAGES] = { "it has huge pages, which its successor would need",
	                      "use transparent huge pages in place of reserved ones" },
	[HOLD_REMOTE_FILE] = { "it maps a file of a FUSE or network filesystem",
	                       "move that file to a local filesystem" },
	[HOLD_RING] = { "it has an AIO ring, or an io_uring that is in use", "have it do without AIO and io_uring" },
	[HOLD_DEVICE] = { "it maps a device", NULL },
	[HOLD_UNKNOWN_FILESYSTEM] = { "it maps a file of a filesystem that is not known to be harmless",
	                              "move that file to a common local filesystem" },
	[HOLD_PASSING_MOUNT] = { "it maps a file of a filesystem that may be unmounted once it has gone",
	                         "if that filesystem stays mounted, list it in /etc/fstab" },
	[HOLD_INDEXED_OVERLAY] = { "it maps a file of an overlay that cannot be mounted again while it is in use",
	                           "mount the overlay with index=off" },
	[HOLD_LOCK] = { "it maps a file with a lock that would outlive it",
	                "have it lock a file that it does not map, or use POSIX locks" },
	[HOLD_MANY_FILES] = { "it maps too many files to check them all", NULL },
	[HOLD_USERFAULTFD] = { "it has a userfaultfd, through which another process can write its memory", NULL },
	[HOLD_SHARER] = { "another process shares its address space", NULL },
	[HOLD_SHARERS_UNKNOWN] = { "this kernel cannot tell whether another process shares its memory",
	                           "use a kernel that is built with CONFIG_KCMP" },

	[HOLD_PAGES_NOT_SAVED] = { "the pages of its threads and robust mutexes could not be saved", NULL },
	[HOLD_NO_PRIVATE_MEMORY] = { "it has no private memory", NULL },
	[HOLD_NOT_TAKEN] = { "its shared memory or its mapped files could not be copied", NULL },
	[HOLD_RAN_SHORT] = { "memory ran short just then", "allow more memory" },
	[HOLD_NOT_PARKED] = { "this kernel does not let its memory be kept", NULL },
	[HOLD_USERFAULTFD_DENIED] = { "the handler was denied the userfaultfd with which it keeps the memory",
	                              "look for a denial of SELinux in the audit log" },
	[HOLD_NOT_SHIELDED] = { "its memory could not be shielded from the OOM reaper", NULL },
	[HOLD_DUMP_ABORTED] = { "the kernel gave up its dump", NULL },
};

const char *hold_reason_text(enum hold_reason reason)
{
	return reasons[reason].text;
}

const char *hold_reason_remedy(enum hold_reason reason)
{
	return reasons[reason].remedy;
}
