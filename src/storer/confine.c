/* What the storer gives up, and what it has to read before that. */
#include "storer/confine.h"

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "boundary/calls.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define STORE_ACCESS                                                                                  \
	(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_READ_DIR | \
	 LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR)

void close_all_fds_but(const int *kept_fds, size_t count)
{
	for (int first = 0;;) {
		int next_kept = INT_MAX;
		FOREACH_N(fd, kept_fds, count)
			if (*fd >= first)
				next_kept = MIN(next_kept, *fd);
		if (next_kept == INT_MAX) {
			closefrom(first);
			return;
		}
		while (first < next_kept)
			close(first++);
		first++;
	}
}

static int limit_files(const struct store *store)
{
	if (fchdir(store->root_fd) < 0)
		return last_error();
	if (chroot(".") >= 0)
		return 0;

	AUTO_CLOSE int rules_fd = landlock_start();
	landlock_allow(rules_fd, store->root_fd, STORE_ACCESS);
	return landlock_enforce(rules_fd);
}

static int limit_capabilities(const struct store *store)
{
	struct stat top;
	uint64_t kept = 0;
	if (fstat(store->root_fd, &top) < 0 || top.st_uid != geteuid() || (top.st_mode & S_IRWXU) != S_IRWXU)
		kept = CAPABILITY(CAP_DAC_OVERRIDE);

	/* An ordinary user may not change the bounding set, and under no_new_privs gains nothing from it. */
	for (unsigned number = 0; number < 64; number++)
		if (!(kept & CAPABILITY(number)) && prctl(PR_CAPBSET_DROP, number) < 0)
			break;
	return rights_keep_capabilities(kept);
}

void confine_to_store(const struct store *store)
{
	accounts_keep_users();
	free(current_boot_id());
	json_object_seed(0);
	umask(022);

	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	int r = limit_files(store);
	if (r < 0)
		log_failure(r, "corecatch-storer cannot be kept within the store");
	r = limit_capabilities(store);
	if (r < 0)
		log_failure(r, "corecatch-storer cannot give up its capabilities");
	r = calls_limit(CALLS_OF_STORER);
	if (r < 0)
		log_failure(r, "corecatch-storer cannot limit its system calls");
}
