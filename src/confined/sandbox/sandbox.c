/* The user, the capabilities and the files of a confined program. */
#include "sandbox/sandbox.h"

#include <glob.h>
#include <linux/landlock.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/accounts.h"
#include "base/io.h"

#define USER_NAME "corecatch"
/* For where no package has made that user. Debian reserves this number, and systemd hands it to nobody. */
#define SPARE_ID 65533

int sandbox_limit(int resource, uint64_t value)
{
	struct rlimit old = { 0 };
	getrlimit(resource, &old);
	value = MIN(value, old.rlim_max);
	if (setrlimit(resource, &(struct rlimit){ .rlim_cur = value, .rlim_max = value }) < 0)
		return last_error();
	return 0;
}

int sandbox_leave_root(void)
{
	int result = 0;
	if (geteuid() == 0) {
		uid_t uid = SPARE_ID;
		gid_t gid = SPARE_ID;
		account_find_user(USER_NAME, &uid, &gid);
		result = rights_become(uid, gid);
	}

	/* A change of user resets the first two. */
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	int r = rights_keep_capabilities(0);
	if (r < 0)
		return r;
	return result;
}

/* A rule is for where the path leads, through any links. What is missing needs none. */
static void allow_reading(int rules_fd, const char *path)
{
	AUTO_CLOSE int fd = open_at(AT_FDCWD, path, O_PATH, 0);
	struct stat file;
	if (fstat(fd, &file) < 0)
		return;
	uint64_t access = LANDLOCK_ACCESS_FS_READ_FILE;
	if (S_ISDIR(file.st_mode))
		access |= LANDLOCK_ACCESS_FS_READ_DIR;
	landlock_allow(rules_fd, fd, access);
}

int sandbox_limit_files(void)
{
	/* Any of the resolver's files and of the certificates may be a link out of /etc, as on SUSE and NixOS. */
	static const char *const patterns[] = {
		"/usr",
		"/lib",
		"/lib64",
		"/etc",
		"/etc/resolv.conf",
		"/etc/hosts",
		"/etc/nsswitch.conf",
		"/etc/ssl/*",
		"/etc/ssl/certs/ca-*",
		"/etc/pki/*/*",
	};

	/* Without Landlock, the files that everybody may read stay open to it. */
	AUTO_CLOSE int rules_fd = landlock_start();
	FOREACH(pattern, patterns) {
		AUTO(globfree) glob_t found = { 0 };
		glob(*pattern, GLOB_NOSORT, NULL, &found);
		FOREACH_N(path, found.gl_pathv, found.gl_pathc)
			allow_reading(rules_fd, *path);
	}
	return landlock_enforce(rules_fd);
}
