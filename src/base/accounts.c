/* Users and groups, from the local files alone: the name service may be the process that crashed. */
#include "base/accounts.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_USERS_BYTES (64 * MIB)

static char *kept_users;

void accounts_keep_users(void)
{
	read_text_at(AT_FDCWD, "/etc/passwd", MAX_USERS_BYTES, &kept_users);
}

static FILE *open_users(void)
{
	if (kept_users)
		return fmemopen(kept_users, strlen(kept_users), "r");
	return fopen("/etc/passwd", "re");
}

int account_find_user(const char *name, uid_t *ret_uid, gid_t *ret_gid)
{
	uint64_t number = UNKNOWN;
	bool numeric = text_to_number(name, &number) && number < UINT32_MAX;

	AUTO_FILE FILE *file = open_users();
	for (const struct passwd *user; file && (user = fgetpwent(file));) {
		if ((numeric && user->pw_uid == number) || (!numeric && streq(user->pw_name, name))) {
			*ret_uid = user->pw_uid;
			*ret_gid = user->pw_gid;
			return 0;
		}
	}
	if (!numeric)
		return -ESRCH;
	*ret_uid = *ret_gid = number;
	return 0;
}

int account_find_group(const char *name, gid_t *ret)
{
	uint64_t number;
	if (text_to_number(name, &number) && number < UINT32_MAX) {
		*ret = number;
		return 0;
	}

	AUTO_FILE FILE *file = fopen("/etc/group", "re");
	for (const struct group *group; file && (group = fgetgrent(file));)
		if (streq(group->gr_name, name)) {
			*ret = group->gr_gid;
			return 0;
		}
	return -ESRCH;
}

static bool is_member(const char *user, gid_t gid)
{
	AUTO_FILE FILE *file = fopen("/etc/group", "re");
	for (const struct group *group; file && (group = fgetgrent(file));)
		for (char **member = group->gr_mem; group->gr_gid == gid && *member; member++)
			if (streq(*member, user))
				return true;
	return false;
}

bool account_has_group(uid_t uid, gid_t gid)
{
	AUTO_FILE FILE *file = open_users();
	for (const struct passwd *user; file && (user = fgetpwent(file));)
		if (user->pw_uid == uid)
			return user->pw_gid == gid || is_member(user->pw_name, gid);

	/* A user from LDAP is in no file, but has this folder from logging in, which logind gives their group. */
	AUTO_FREE char *path = text_format("/run/user/%u", uid);
	struct stat folder;
	if (lstat(path, &folder) >= 0 && folder.st_uid == uid)
		return folder.st_gid == gid;
	return gid == uid;
}

struct label account_user_label(uint64_t uid)
{
	struct label label = { "-" };
	if (uid == UNKNOWN)
		return label;

	snprintf(label.text, sizeof(label.text), "%" PRIu64, uid);
	AUTO_FILE FILE *file = open_users();
	for (const struct passwd *user; file && (user = fgetpwent(file));)
		if (user->pw_uid == uid) {
			snprintf(label.text, sizeof(label.text), "%s", user->pw_name);
			break;
		}
	return label;
}

/* Giving up capabilities, and becoming another user. */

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
