/*
 * The kernel takes any pattern, and finds out only at a crash whether it can start the handler. So a child is crashed.
 * Its core is larger than any buffer on the way, and its wait status tells whether all of that was read. The handler
 * reads it only after it has written to the store (capture/trial.c). No time limit is needed, and no room on the disk.
 */
#include "system/verify.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "store/lock.h"
#include "system/register.h"

#define CORE_BYTES (8 * MIB)
/* Starting a handler can also fail for a passing lack of memory. */
#define ATTEMPTS 3
#define PAUSE_USEC SEC

static void crash_as(const char *name)
{
	char *memory = mmap(NULL, CORE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		_exit(EXIT_FAILURE);
	memory[CORE_BYTES - 1] = 1;
	write_text_at(AT_FDCWD, "/proc/self/coredump_filter", "0x1");

	/* A handler is called whatever the limit. Should the pattern have become a file's name, none is written. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_NAME, name);

	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(TRIAL_SIGNAL, SIG_DFL);
	raise(TRIAL_SIGNAL);
	_exit(EXIT_FAILURE);
}

/* 1 if the crash arrived, 0 if it did not, or -errno if no child could be crashed. */
static int try_crash(const char *name)
{
	pid_t pid = fork();
	if (pid < 0)
		return last_error();
	if (pid == 0)
		crash_as(name);

	int status = child_wait(pid, UNLIMITED);
	if (status < 0)
		return status;
	if (!WIFSIGNALED(status) || WTERMSIG(status) != TRIAL_SIGNAL)
		return -ECHILD;
	return WCOREDUMP(status) != 0;
}

static bool pattern_is_still(const char *pattern)
{
	AUTO_FREE char *now = sysctl_read(PATTERN_SYSCTL);
	return streq(now, pattern);
}

static char *explain_failure(const char *pattern, const struct settings *settings)
{
	if (try_crash(TRIAL_OF_START_COMM) > 0)
		return text_format("The handler started, but could not write to %s; \"journalctl -t corecatch\" or "
		                   "\"dmesg\" says why.",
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
		if (r >= 0)
			r = lock_share(&(struct lock){ 0 }, store, LOCK_TRIAL, "", LOCK_TIMEOUT_USEC);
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
	int r = 0;
	for (int attempt = 0; r <= 0 && attempt < ATTEMPTS; attempt++) {
		if (attempt > 0)
			clock_sleep(PAUSE_USEC);
		AUTO(store_close) struct store store = STORE_NONE;
		wait_for_store(&store, settings);
		if (!pattern_is_still(pattern))
			return 0;
		r = try_crash(TRIAL_OF_STORE_COMM);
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
	if (r > 0) {
		log_line(LOG_INFO, "Verified: a crash has passed through \"%s\".", pattern);
		return 0;
	}

	AUTO_FREE char *why = explain_failure(pattern, settings);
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
