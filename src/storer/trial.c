/* The handler answers a trial with a lock in the store, which takes no room there. */
#include "storer/trial.h"

#include "base/io.h"
#include "base/log.h"
#include "handler/privileges.h"
#include "store/lock.h"

bool crash_is_trial(const struct arguments *arguments, const struct intake *intake)
{
	if (arguments->uid != 0 || known_or(arguments->signal, TRIAL_SIGNAL) != TRIAL_SIGNAL ||
	    !intake_can_hold(intake))
		return false;
	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", arguments->pid);
	AUTO_FREE char *name = read_line_at(AT_FDCWD, path);
	return streq(name, TRIAL_COMM);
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

bool trial_answer(const struct settings *settings, struct intake *intake)
{
	privileges_enter_copying_phase(false);
	AUTO(store_close) struct store store = STORE_NONE;
	int r = store_open(&store, settings, STORE_WRITE);
	if (r >= 0)
		r = write_a_file(&store);
	/* A full disk is no fault of the way to it. */
	if (r >= 0 || (store.lock_fd >= 0 && (r == -ENOSPC || r == -EDQUOT)))
		r = lock_share(&(struct lock){ 0 }, &store, LOCK_TRIAL, TRIAL_ANSWER, LOCK_TIMEOUT_USEC);
	if (r < 0) {
		log_failure(r, "The handler cannot write to its store, %s", settings->directory);
		return false;
	}

	/* The answer stands until whoever asked has seen it. */
	intake_finish(intake);
	while (lock_share(&(struct lock){ 0 }, &store, LOCK_TRIAL, TRIAL_QUESTION, LOCK_TIMEOUT_USEC) == -EAGAIN)
		continue;
	return true;
}
