/* The handler passes a trial by reading the core to its end, which the crashed child's parent sees in its status. */
#include "capture/trial.h"

#include "base/io.h"
#include "base/log.h"
#include "capture/privileges.h"
#include "store/lock.h"

enum trial trial_find(const struct arguments *arguments, const struct intake *intake)
{
	if (arguments->uid != 0 || arguments->signal != TRIAL_SIGNAL || !intake_can_hold(intake))
		return TRIAL_NONE;

	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", arguments->pid);
	AUTO_FREE char *name = read_line_at(AT_FDCWD, path);
	if (streq(name, TRIAL_OF_START_COMM))
		return TRIAL_OF_START;
	if (streq(name, TRIAL_OF_STORE_COMM))
		return TRIAL_OF_STORE;
	return TRIAL_NONE;
}

static int write_a_file(const struct store *store)
{
	AUTO_FREE char *name = partial_name(TRIAL_FILE);
	AUTO_CLOSE int fd = store_create_file(store, store->crashes_fd, name, NO_READER);
	if (fd < 0)
		return fd;
	int r = write_all(fd, "\n", 1);
	unlinkat(store->crashes_fd, name, 0);
	return r;
}

static int try_store(const struct settings *settings)
{
	AUTO(store_close) struct store store = STORE_NONE;
	int r = store_open(&store, settings, STORE_WRITE);
	if (r < 0)
		return log_failure(r, "The handler cannot open its store, %s", settings->directory);

	/* Where a node is itself a container, the same path may lead to another store. */
	if (lock_take(&(struct lock){ 0 }, &store, LOCK_TRIAL, "", 0) != -EAGAIN) {
		log_line(LOG_ERR, "The handler's %s is not the store that is being verified.", store.path);
		return -EXDEV;
	}

	/* A full disk is no fault of the way to it. */
	r = write_a_file(&store);
	if (r < 0 && r != -ENOSPC && r != -EDQUOT)
		return log_failure(r, "The handler cannot write to %s", store.path);
	return 0;
}

bool trial_answer(enum trial trial, const struct settings *settings, struct intake *intake)
{
	privileges_enter_reading_phase(false);
	if (trial == TRIAL_OF_STORE && try_store(settings) < 0)
		return false;

	char dropped[64 * KIB];
	ssize_t n;
	for (uint64_t offset = 0; (n = intake_read(intake, dropped, sizeof(dropped), offset)) > 0; offset += n)
		continue;
	return n == 0;
}
