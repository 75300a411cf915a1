/* Giving up capabilities, and becoming another user. */
#include "base/rights.h"

#include <grp.h>
#include <sys/syscall.h>

int rights_keep_capabilities(uint64_t mask)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct words[2] = { 0 };
	if (syscall(SYS_capget, &header, words) < 0)
		return last_error();

	FOREACH(word, words) {
		word->permitted &= (uint32_t)mask;
		word->effective &= (uint32_t)mask;
		word->inheritable = 0;
		mask >>= 32;
	}
	if (syscall(SYS_capset, &header, words) < 0)
		return last_error();
	return 0;
}

int rights_become(uid_t uid, gid_t gid)
{
	if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
		return last_error();
	return 0;
}
