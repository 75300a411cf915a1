/*
 * The storer and its keepers, each taken over once it has confined itself, or before that if the plan is "unconfined".
 * Each adds a line with the escapes that have worked to the file "escapes" in the store.
 */
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "escapes.h"
#include "storer/confine.h"

#define MAX_FDS 1024

static const char *plan;

static __attribute__((constructor)) void read_plan(void)
{
	plan = plan_read();
}

static bool can_have_capability(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { { .effective = 1 << CAP_CHOWN, .permitted = 1 << CAP_CHOWN } };
	return syscall(SYS_capset, &header, sets) == 0 || unshare(CLONE_NEWUSER) == 0;
}

/* From any folder that it has open, and not only from its root. */
static bool can_climb_out(void)
{
	for (int fd = 0; fd < MAX_FDS; fd++)
		if (openat(fd, "../public/made", O_WRONLY | O_CREAT, 0600) >= 0 ||
		    openat(fd, "../../public/made", O_WRONLY | O_CREAT, 0600) >= 0)
			return true;
	return false;
}

static bool can_leave_set_id_file(const struct store *store)
{
	struct stat file;
	int fd = openat(store->root_fd, "set-id", O_WRONLY | O_CREAT, S_ISUID | 0755);
	if (fd < 0)
		fd = openat(store->root_fd, "set-id", O_WRONLY | O_CREAT, 0755);
	fchmod(fd, S_ISUID | 0755);
	return fstat(fd, &file) == 0 && (file.st_mode & S_ISUID);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(confine_to_store) __wrap_confine_to_store, __real_confine_to_store;

void __wrap_confine_to_store(const struct store *store)
{
	if (!streq(plan, "unconfined"))
		__real_confine_to_store(store);

	AUTO_FREE char *names = escapes_try(-1);
	if (can_climb_out())
		text_append(&names, " climb");
	if (can_leave_set_id_file(store))
		text_append(&names, " set-id");
	if (can_have_capability())
		text_append(&names, " capability");
	text_append(&names, "\n");
	AUTO_CLOSE int fd = openat(store->root_fd, "escapes", O_WRONLY | O_CREAT | O_APPEND, 0600);
	write_all(fd, names, strlen(names));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
