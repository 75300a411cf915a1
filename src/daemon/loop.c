/* The daemon's event loop. Events only change state; advance() then starts whatever that calls for. */
#include "daemon/loop.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-event.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "config/register.h"
#include "daemon/chores.h"
#include "daemon/notify/entries.h"
#include "daemon/oom/oom.h"
#include "store/retention/orphans.h"

#define PASS_USEC (10 * SEC)

struct daemon {
	const char *config_path;
	struct config config;
	struct store store;
	struct scheduler scheduler;
	struct chores chores;
	struct oom_watch oom;
	int kernel_log_fd;
	struct map changed; /* by ID: the crashes that are to be read anew */
	sd_event *event;
	sd_event_source *watch, *timer, *after_events, *kernel_log;
	uint64_t next_pass_usec; /* monotonic */
	char *pattern;           /* as last seen */
	int store_error;
};

static int on_change(sd_event_source *source, const struct inotify_event *change, void *context)
{
	struct daemon *daemon = context;
	(void)source;
	const char *name = "";
	if (change->len > 0)
		name = change->name;

	AUTO(crash_name_free) struct crash_name parsed = crash_name_parse(name);
	if (change->mask & IN_Q_OVERFLOW) {
		scheduler_reset(&daemon->scheduler);
		chores_want_all(&daemon->chores);
	} else if (parsed.file != FILE_NONE && !parsed.is_partial) {
		map_add(&daemon->changed, parsed.id);
	}
	return 0;
}

static void read_changes(struct daemon *daemon)
{
	FOREACH_ENTRY(crash, &daemon->changed)
	{
		scheduler_consider(&daemon->scheduler, crash->key);
		chores_note_change(&daemon->chores, &daemon->scheduler);
	}
	map_free(&daemon->changed);
}

static void check_oom_kills(struct daemon *daemon)
{
	const struct settings *settings = &daemon->config.settings;
	if (settings->oom_kills && daemon->store_error >= 0 && oom_watch_check(&daemon->oom, &daemon->store, settings))
		daemon->chores.is_wanted[CHORE_METRICS] = true;
}

static int on_kernel_log(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct daemon *daemon = context;
	(void)source, (void)fd, (void)events;
	oom_watch_read_kernel(&daemon->oom, &daemon->store, &daemon->config.settings);
	return 0;
}

/* Only opening it takes the capability, which no hook should have. */
static void open_kernel_log(struct daemon *daemon)
{
	daemon->kernel_log_fd = open_at(AT_FDCWD, "/dev/kmsg", O_RDONLY | O_NONBLOCK, 0);
	rights_keep_capabilities(~CAPABILITY(CAP_SYSLOG));
	if (daemon->kernel_log_fd >= 0 && !daemon->scheduler.once)
		sd_event_add_io(daemon->event, &daemon->kernel_log, daemon->kernel_log_fd, EPOLLIN, on_kernel_log,
		                daemon);
}

static void open_store(struct daemon *daemon)
{
	const struct settings *settings = &daemon->config.settings;
	AUTO_FREE char *crashes = text_format("%s/" CRASHES_FOLDER, settings->directory);
	daemon->watch = sd_event_source_unref(daemon->watch);
	store_close(&daemon->store);

	int r = store_open(&daemon->store, settings, STORE_WRITE);
	if (r < 0 && r != daemon->store_error) {
		AUTO_FREE char *explanation = store_explain(settings, r);
		log_line(LOG_ERR, "Nothing can be done: %s.", explanation);
	}
	daemon->store_error = r;

	/* The watch comes before the scan, so that no record falls between them. */
	if (r >= 0 && !daemon->scheduler.once) {
		lock_share(&(struct lock){ 0 }, &daemon->store, LOCK_DAEMON, "", LOCK_TIMEOUT_USEC);
		r = sd_event_add_inotify(daemon->event, &daemon->watch, crashes,
		                         IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE | IN_CLOSE_WRITE, on_change, daemon);
		if (r < 0)
			log_failure(r, "%s cannot be watched, and is read every %s instead", crashes,
			            duration_label(PASS_USEC).text);
	}
	oom_watch_end(&daemon->oom);
	oom_watch_start(&daemon->oom, daemon->kernel_log_fd);
	check_oom_kills(daemon);
	scheduler_reset(&daemon->scheduler);
	chores_want_all(&daemon->chores);
}

static void load(struct daemon *daemon)
{
	config_free(&daemon->config);
	config_load(&daemon->config, daemon->config_path);
	config_log_problems(&daemon->config);
	open_store(daemon);
}

/* It may have been missing, removed, or mounted over. */
static bool store_is_current(const struct daemon *daemon)
{
	AUTO_FREE char *crashes = text_format("%s/" CRASHES_FOLDER, daemon->config.settings.directory);
	struct stat held, named;
	return fstat(daemon->store.crashes_fd, &held) >= 0 && stat(crashes, &named) >= 0 &&
	       held.st_ino == named.st_ino && held.st_dev == named.st_dev;
}

static void check_pattern(struct daemon *daemon)
{
	AUTO_FREE char *before = TAKE(daemon->pattern, sysctl_read(PATTERN_SYSCTL));
	if (before && streq(before, daemon->pattern))
		return;
	/* Whoever gave the pattern back has said why. */
	AUTO_FREE char *failure = pattern_failure();
	if (!pattern_is_ours(daemon->pattern) && !failure && (pattern_was_registered() || !daemon->scheduler.once))
		entry_pattern_taken(daemon->pattern);
	daemon->chores.is_wanted[CHORE_METRICS] = true;
}

static void start_pass(struct daemon *daemon)
{
	daemon->next_pass_usec = clock_monotonic() + PASS_USEC;
	check_pattern(daemon);
	check_oom_kills(daemon);
	if (!store_is_current(daemon)) {
		open_store(daemon);
	} else if (!daemon->watch) {
		scheduler_reset(&daemon->scheduler);
		chores_want_all(&daemon->chores);
	}
	scheduler_new_pass(&daemon->scheduler);
	malloc_trim(0);
}

/* The steps, then pruning, then the metrics. */
static int advance_once(struct daemon *daemon)
{
	struct scheduler *scheduler = &daemon->scheduler;
	scheduler_dispatch(scheduler);
	if (scheduler->worker_count > 0 ||
	    (daemon->store_error >= 0 && chores_advance_once(&daemon->chores, scheduler)))
		return 0;
	return sd_event_exit(daemon->event, 0);
}

static int advance(sd_event_source *source, void *context)
{
	struct daemon *daemon = context;
	struct scheduler *scheduler = &daemon->scheduler;
	(void)source;
	if (scheduler->once)
		return advance_once(daemon);

	if (clock_monotonic() >= daemon->next_pass_usec)
		start_pass(daemon);
	read_changes(daemon);
	uint64_t steps_usec = scheduler_dispatch(scheduler);
	uint64_t wait_usec = MIN(sub_or_zero(steps_usec, clock_realtime()), PASS_USEC);

	if (daemon->store_error >= 0)
		wait_usec = MIN(wait_usec, chores_advance(&daemon->chores, scheduler));

	sd_event_source_set_time(daemon->timer, MIN(clock_monotonic() + wait_usec, daemon->next_pass_usec));
	return sd_event_source_set_enabled(daemon->timer, SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *context)
{
	(void)source, (void)usec, (void)context;
	return 0;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
	struct daemon *daemon = context;
	(void)source;

	if (info->ssi_signo == SIGCHLD) {
		scheduler_reap(&daemon->scheduler);
	} else if (info->ssi_signo == SIGHUP) {
		sd_notify(false, "RELOADING=1");
		load(daemon);
		log_line(LOG_INFO, "Reloaded %s.", daemon->config.path);
		sd_notify(false, "READY=1");
	} else {
		sd_notify(false, "STOPPING=1");
		sd_event_exit(daemon->event, 0);
	}
	return 0;
}

static int add_sources(struct daemon *daemon)
{
	static const int signals[] = { SIGCHLD, SIGHUP, SIGTERM, SIGINT };

	sigset_t mask;
	sigemptyset(&mask);
	FOREACH(number, signals)
		sigaddset(&mask, *number);
	sigprocmask(SIG_BLOCK, &mask, NULL);

	int r = sd_event_default(&daemon->event);
	FOREACH(number, signals)
		if (r >= 0)
			r = sd_event_add_signal(daemon->event, NULL, *number, on_signal, daemon);
	/* It runs once every event that waits has been taken, so that it acts on the store as it is. */
	if (r >= 0)
		r = sd_event_add_post(daemon->event, &daemon->after_events, advance, daemon);
	if (r >= 0)
		r = sd_event_source_set_priority(daemon->after_events, SD_EVENT_PRIORITY_IDLE);
	if (r >= 0)
		r = sd_event_add_time(daemon->event, &daemon->timer, CLOCK_MONOTONIC, 0, MSEC, on_timer, daemon);
	if (r < 0)
		return r;
	return sd_event_set_watchdog(daemon->event, true);
}

int daemon_run(const char *config_path, bool once)
{
	struct daemon daemon = {
		.config_path = config_path,
		.store = STORE_NONE,
		.kernel_log_fd = -1,
		.scheduler = { .config = &daemon.config, .store = &daemon.store, .once = once },
	};
	int r = add_sources(&daemon);
	if (r >= 0) {
		open_kernel_log(&daemon);
		load(&daemon);
		check_pattern(&daemon);
		sd_notify(false, "READY=1");
		r = sd_event_loop(daemon.event);
	}
	if (r < 0)
		log_failure(r, "The event loop failed");

	bool was_working = daemon.scheduler.worker_count > 0;
	scheduler_free(&daemon.scheduler);
	if (was_working && daemon.store_error >= 0)
		orphans_remove_from_crashes(&daemon.store);
	sd_event_source_unref(daemon.watch);
	sd_event_source_unref(daemon.timer);
	sd_event_source_unref(daemon.after_events);
	sd_event_source_unref(daemon.kernel_log);
	oom_watch_end(&daemon.oom);
	fd_close(&daemon.kernel_log_fd);
	map_free(&daemon.changed);
	sd_event_unref(daemon.event);
	store_close(&daemon.store);
	config_free(&daemon.config);
	free(daemon.pattern);
	if (r < 0 || !once)
		return r;
	if (daemon.scheduler.failed)
		return -EIO;
	return daemon.store_error;
}
