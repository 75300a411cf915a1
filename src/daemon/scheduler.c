/* The daemon's queues. The main process only reads records; whatever is slow or risky runs in a worker. */
#include "daemon/scheduler.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "store/catalog.h"

static void free_lanes(struct scheduler *scheduler)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count) {
		json_decref(lane->waiting);
		json_decref(lane->tried);
	}
	free(TAKE(scheduler->lanes, NULL));
	scheduler->lane_count = 0;
}

static void add_lane(struct scheduler *scheduler, const struct step *step, const char *hook)
{
	*APPEND(scheduler->lanes, scheduler->lane_count) =
		(struct lane){ .step = step, .hook = hook, .waiting = json_object(), .tried = json_object() };
}

static struct job make_job(const struct scheduler *scheduler, const struct lane *lane, struct record *record)
{
	return (struct job){
		.store = scheduler->store, .config = scheduler->config, .hook = lane->hook, .record = record
	};
}

/* record is NULL for one that is gone, or cannot be read. */
static uint64_t lane_due(const struct scheduler *scheduler, const struct lane *lane, struct record *record)
{
	if (!record)
		return NEVER;
	struct job job = make_job(scheduler, lane, record);
	return lane->step->due(&job);
}

static void enqueue(struct scheduler *scheduler, const char *id, struct record *record)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count) {
		uint64_t due_usec = lane_due(scheduler, lane, record);
		if (due_usec == NEVER)
			json_object_del(lane->waiting, id);
		else
			object_set_number(lane->waiting, id, due_usec);
	}
}

static void enqueue_record(struct record **record, void *scheduler)
{
	enqueue(scheduler, (*record)->id, *record);
}

void scheduler_reset(struct scheduler *scheduler)
{
	static const struct step *const steps[] = {
		&step_recover, &step_count, &step_trace, &step_compress, &step_announce, &step_upload, NULL,
	};

	const struct config *config = scheduler->config;
	free_lanes(scheduler);
	if (scheduler->store->crashes_fd < 0)
		return;

	for (const struct step *const *step = steps; *step; step++)
		add_lane(scheduler, *step, NULL);
	FOREACH_N(section, config->sections, config->section_count)
		if (section->scope == SCOPE_HOOK && config_settings(config, section).command)
			add_lane(scheduler, &step_hook, section->name);

	struct catalog_visit visit = { .part = RECORD_BRIEF, .callback = enqueue_record, .context = scheduler };
	int r = catalog_each(scheduler->store, &visit);
	if (r < 0)
		log_failure(r, "%s/" CRASHES_FOLDER " cannot be listed", scheduler->store->path);
}

void scheduler_consider(struct scheduler *scheduler, const char *id)
{
	AUTO_RECORD struct record *record = NULL;
	int r = record_load(scheduler->store, id, RECORD_BRIEF, &record);
	if (r < 0 && r != -ENOENT)
		record_log_failure(scheduler->store, id, r);
	enqueue(scheduler, id, record);
}

void scheduler_new_pass(struct scheduler *scheduler)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count)
		json_object_clear(lane->tried);
}

/* In the child, gives 0 and a store handle of its own. */
static pid_t start_worker(struct scheduler *scheduler, const struct step *step, const char *name, const char *id)
{
	pid_t pid = fork();
	if (pid < 0) {
		scheduler->failed = true;
		return log_failure(last_error(), "No worker could be started");
	}
	if (pid > 0) {
		*APPEND(scheduler->workers, scheduler->worker_count) =
			(struct worker){ .pid = pid, .step = step, .hook = text_copy(name ?: ""), .id = text_copy(id) };
		return pid;
	}

	/* A limit of 1 makes the kernel skip the handler: a crash of the work on a crash must not make more work. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	store_close(scheduler->store);
	int r = store_open(scheduler->store, &scheduler->config->settings, STORE_WRITE);
	if (r < 0) {
		log_failure(r, "The store %s cannot be opened", scheduler->config->settings.directory);
		_exit(EXIT_FAILURE);
	}
	return 0;
}

static int run_job(const struct scheduler *scheduler, const struct lane *lane, const char *id)
{
	/* A second daemon, such as one run with --once, may be at the same job, or may just have done it. */
	AUTO_FREE char *name = text_format("%s/%s/%s", lane->step->name, lane->hook ?: "", id);
	AUTO(lock_release) struct lock lock = { 0 };
	struct job job = make_job(scheduler, lane, NULL);
	int r = lock_take(&lock, scheduler->store, LOCK_JOB, name, LOCK_TIMEOUT_USEC);
	if (r >= 0)
		r = record_load(scheduler->store, id, RECORD_WHOLE, &job.record);
	if (r >= 0 && lane->step->due(&job) <= clock_realtime())
		r = lane->step->run(&job);
	record_free(&job.record);

	/* The crash was removed, someone else is at it, or the step was given up. */
	if (r >= 0 || r == -ENOENT || r == -EAGAIN || r == -ECANCELED)
		return 0;
	AUTO_FREE char *file = crash_file_name(id, FILE_RECORD), *path = crash_file_path(scheduler->store, file);
	return log_failure(r, "The %s step could not update %s", lane->step->name, path);
}

static size_t count_workers(const struct scheduler *scheduler, const struct step *step, const char *name,
                            const char *id)
{
	size_t count = 0;
	FOREACH_N(worker, scheduler->workers, scheduler->worker_count)
		count += worker->step == step && streq(worker->hook, name ?: "") && (!id || streq(worker->id, id));
	return count;
}

size_t scheduler_running(const struct scheduler *scheduler, const struct step *step, const char *name)
{
	return count_workers(scheduler, step, name, NULL);
}

/* What has failed waits for the next pass, unless its record names a time of its own. */
static bool is_held_back(const struct scheduler *scheduler, const struct lane *lane, const char *id, uint64_t due_usec)
{
	uint64_t tried_usec = object_number(lane->tried, id, 0);
	return (tried_usec > 0 && (scheduler->once || due_usec <= tried_usec)) ||
	       count_workers(scheduler, lane->step, lane->hook, id) > 0;
}

static uint64_t dispatch_lane(struct scheduler *scheduler, struct lane *lane)
{
	uint64_t next_usec = NEVER, now_usec = clock_realtime();
	const char *key;
	json_t *value;
	void *following;

	json_object_foreach_safe(lane->waiting, following, key, value) {
		if (scheduler_running(scheduler, lane->step, lane->hook) >= lane->step->width)
			return NEVER;

		AUTO_FREE char *id = text_copy(key);
		uint64_t due_usec = json_integer_value(value);
		if (due_usec > 0 && due_usec <= now_usec && !is_held_back(scheduler, lane, id, due_usec)) {
			scheduler_consider(scheduler, id); /* some steps only asked to be asked again */
			due_usec = object_number(lane->waiting, id, NEVER);
		}
		if (due_usec > now_usec) {
			next_usec = MIN(next_usec, due_usec);
		} else if (!is_held_back(scheduler, lane, id, due_usec)) {
			object_set_number(lane->tried, id, now_usec);
			if (start_worker(scheduler, lane->step, lane->hook, id) == 0)
				_exit(run_job(scheduler, lane, id) < 0);
		}
	}
	return next_usec;
}

uint64_t scheduler_dispatch(struct scheduler *scheduler)
{
	uint64_t next_usec = NEVER;
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count)
		next_usec = MIN(next_usec, dispatch_lane(scheduler, lane));
	return next_usec;
}

void scheduler_start_chore(struct scheduler *scheduler, const char *name,
                           int (*chore)(struct store *, const struct config *))
{
	if (start_worker(scheduler, NULL, name, "") == 0)
		_exit(chore(scheduler->store, scheduler->config) < 0);
}

static void forget_worker(struct scheduler *scheduler, struct worker *worker)
{
	free(worker->hook);
	free(worker->id);
	*worker = scheduler->workers[--scheduler->worker_count];
}

void scheduler_reap(struct scheduler *scheduler)
{
	/* As a container's first process, the daemon also inherits what hooks leave behind. */
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		FOREACH_N(worker, scheduler->workers, scheduler->worker_count) {
			if (worker->pid != pid)
				continue;
			AUTO_FREE char *how = child_describe(status);
			const char *name = worker->hook;
			if (worker->step)
				name = worker->step->name;
			if (WIFSIGNALED(status))
				log_line(LOG_ERR, "The worker for %s %s %s.", name, worker->id, how);
			scheduler->failed |= status != 0;
			if (worker->step)
				scheduler_consider(scheduler, worker->id);
			forget_worker(scheduler, worker);
			break;
		}
}

void scheduler_free(struct scheduler *scheduler)
{
	while (scheduler->worker_count > 0) {
		kill(scheduler->workers->pid, SIGKILL);
		waitpid(scheduler->workers->pid, NULL, 0);
		forget_worker(scheduler, scheduler->workers);
	}
	free(TAKE(scheduler->workers, NULL));
	free_lanes(scheduler);
}
