/* Whether a process's own user may read its memory. */
#include "process/access.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "base/accounts.h"
#include "base/io.h"

/* The line has the real, the effective and the saved ID. UNKNOWN if they differ. */
static uint64_t only_id(const struct process *process, const char *key)
{
	uint64_t real, effective, saved;
	const char *line = text_field(process->status, key) ?: "";
	if (sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNu64, &real, &effective, &saved) != 3)
		return UNKNOWN;
	if (real != effective || real != saved)
		return UNKNOWN;
	return real;
}

/* Whoever has made a user namespace has every capability in it, and in those below it. */
static bool is_in_namespace_of(const struct process *process, uid_t uid)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, "ns/user", O_RDONLY, 0);
	uid_t outermost_owner = -1;
	for (;;) {
		AUTO_CLOSE int parent_fd = ioctl(fd, NS_GET_PARENT);
		if (parent_fd < 0)
			return errno == EPERM && outermost_owner == uid;
		if (ioctl(fd, NS_GET_OWNER_UID, &outermost_owner) < 0)
			return false;
		SWAP(fd, parent_fd);
	}
}

bool process_admits_user(const struct process *process, uint64_t uid, uint64_t dumpable)
{
	if (dumpable != 1 || uid == UNKNOWN || text_field_number(process->status, "Uid:") != uid)
		return false;

	uint64_t gid = only_id(process, "Gid:");
	const char *capabilities = text_field(process->status, "CapPrm:");
	bool has_only_users_ids = only_id(process, "Uid:") == uid && gid != UNKNOWN && account_has_group(uid, gid);
	bool has_no_capabilities = capabilities && strtoull(capabilities, NULL, 16) == 0;
	return (has_only_users_ids && has_no_capabilities) || is_in_namespace_of(process, uid);
}
