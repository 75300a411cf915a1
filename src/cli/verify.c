/*
 * The kernel takes any pattern, and finds out only at a crash whether it can start the handler. So a child is crashed.
 * Its core is larger than any buffer on the way, so it cannot end before the handler has let it go or has died. By then
 * the handler has written to the store, and taken a lock there as its answer (storer/trial.c). So no time limit is
 * needed, and no room on the disk; and a handler that writes to some other store gives no answer.
 */
#include "cli/verify.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "config/register.h"
#include "store/lock.h"

#define CORE_BYTES (8 * MIB)
/* Starting a handler can also fail for a passing lack of memory. */
#define ATTEMPTS 3
#define PAUSE_USEC SEC

enum arrival {
	ARRIVED_NOWHERE,
	ARRIVED_AT_HANDLER,
	ARRIVED_AT_STORE
};

static void crash(void)
{
	char *memory = mmap(NULL, CORE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		_exit(EXIT_FAILURE);
	memory[CORE_BYTES - 1] = 1;
	write_text_at(AT_FDCWD, "/proc/self/coredump_filter", "0x1");

	/* A handler is called whatever the limit. Should the pattern have become a file's name, none is written. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_NAME, TRIAL_COMM);

	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(TRIAL_SIGNAL, SIG_DFL);
	raise(TRIAL_SIGNAL);
	_exit(EXIT_FAILURE);
}

static bool is_answered(const struct store *store, uint64_t timeout_usec)
{
	AUTO(lock_release) struct lock lock = { 0 };
	return lock_take(&lock, store, LOCK_TRIAL, TRIAL_ANSWER, timeout_usec) == -EAGAIN;
}

/* Gives an enum arrival, or -errno if no child could be crashed. */
static int try_crash(const struct store *store)
{
	pid_t pid = fork();
	if (pid < 0)
		return last_error();
	if (pid == 0)
		crash();

	int status = child_wait(pid, UNLIMITED);
	if (status < 0)
		return status;
	if (!WIFSIGNALED(status) || WTERMSIG(status) != TRIAL_SIGNAL)
		return -ECHILD;
	if (is_answered(store, 0))
		return ARRIVED_AT_STORE;
	if (WCOREDUMP(status))
		return ARRIVED_AT_HANDLER;
	return ARRIVED_NOWHERE;
}

static bool pattern_is_still(const char *pattern)
{
	AUTO_FREE char *now = sysctl_read(PATTERN_SYSCTL);
	return streq(now, pattern);
}

static char *explain_failure(enum arrival arrival, const char *pattern, const struct settings *settings)
{
	if (arrival == ARRIVED_AT_HANDLER)
		return text_format(
			"The handler started, but did not write to %s; \"journalctl -t corecatch\" or \"dmesg\" "
			"may say why.",
			settings->directory);
	if (pattern_is_our_socket(pattern))
		return text_copy("The kernel could not reach the listener at " SOCKET_PATH ".");

	char *text = text_format("The kernel could not start %.*s.", (int)strcspn(pattern + 1, " "), pattern + 1);
	AUTO_FREE char *enforcing = read_line_at(AT_FDCWD, "/sys/fs/selinux/enforce");
	if (streq(enforcing, "1"))
		text_append(&text, " SELinux is enforcing, so corecatch's policy module has to be loaded.");
	else
		text_append(&text, " It looks for that program on the host, outside any container, and only on a "
		                   "filesystem that lets programs run.");
	return text;
}

/* Its filesystem may be mounted late. */
static void wait_for_store(struct store *store, const struct settings *settings)
{
	for (bool has_told = false;; has_told = true) {
		int r = store_open(store, settings, STORE_WRITE);
		/* Another trial may be under way, or its answer may still stand. */
		if (r >= 0 && is_answered(store, LOCK_TIMEOUT_USEC))
			r = -EBUSY;
		if (r >= 0)
			r = lock_take(&(struct lock){ 0 }, store, LOCK_TRIAL, TRIAL_QUESTION, LOCK_TIMEOUT_USEC);
		if (r >= 0)
			return;

		store_close(store);
		AUTO_FREE char *explanation = store_explain_failure(settings, r);
		if (!has_told)
			log_line(LOG_NOTICE, "The trial crash waits for the store: %s.", explanation);
		clock_sleep(PAUSE_USEC);
	}
}

/* The store is opened anew for each attempt, since something may have been mounted over it. */
static int try_pattern(const char *pattern, const struct settings *settings)
{
	int r = ARRIVED_NOWHERE;
	for (int attempt = 0; r != ARRIVED_AT_STORE && attempt < ATTEMPTS; attempt++) {
		if (attempt > 0)
			clock_sleep(PAUSE_USEC);
		AUTO(store_close) struct store store = STORE_NONE;
		wait_for_store(&store, settings);
		if (!pattern_is_still(pattern))
			return ARRIVED_NOWHERE;
		r = try_crash(&store);
	}
	return r;
}

int pattern_verify(const struct settings *settings)
{
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	if (!pattern_is_ours(pattern)) {
		log_line(LOG_ERR, "core_pattern has become \"%s\" meanwhile; see \"corecatch doctor\".", pattern);
		return -ESTALE;
	}

	int r = try_pattern(pattern, settings);
	if (r < 0)
		return log_failure(r, "No child could be crashed, so core_pattern stays as it is, unverified");
	if (!pattern_is_still(pattern))
		return pattern_verify(settings);
	if (r == ARRIVED_AT_STORE) {
		log_line(LOG_INFO, "Verified: a crash has passed through \"%s\".", pattern);
		return 0;
	}

	AUTO_FREE char *why = explain_failure(r, pattern, settings);
	if (pattern_is_our_socket(pattern)) {
		log_line(LOG_WARNING, "%s The pipe is tried instead.", why);
		r = pattern_leave_socket();
		if (r < 0)
			return r;
		if (pattern_is_registered())
			return pattern_verify(settings);
	}
	pattern_give_back(why);
	return -ENOLINK;
}
