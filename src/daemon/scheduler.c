/* The daemon's queues. The main process only reads records; whatever is slow or risky runs in a worker. */
#include "daemon/scheduler.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "answer/signature.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "store/catalog.h"
#include "store/retention/stored_crash.h"
#include "store/sharing.h"
#include "store/space.h"

/* A worker that is told to stop needs a few seconds to end rclone or a hook, and to clean up after it. */
#define STOP_TIMEOUT_USEC (20 * SEC)
/* A crash that is stuck holds up the later ones of its program for no longer than this. */
#define MAX_ORDER_WAIT_USEC MINUTE

static void free_lanes(struct scheduler *scheduler)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count)
		queue_free(&lane->queue);
	free(TAKE(scheduler->lanes, NULL));
	scheduler->lane_count = 0;
	inventory_free(&scheduler->inventory);
}

static void add_lanes(struct scheduler *scheduler, const struct step *step, const char *hook)
{
	for (enum size_class size_class = SIZE_SMALL; size_class < SIZE_CLASS_COUNT; size_class++) {
		struct lane *lane = APPEND(scheduler->lanes, scheduler->lane_count);
		*lane = (struct lane){ .step = step, .hook = hook, .size_class = size_class };
		queue_init(&lane->queue);
		if (!step->size_class)
			return;
	}
}

static struct job make_job(const struct scheduler *scheduler, const struct lane *lane, struct record *record)
{
	return (struct job){ .store = scheduler->store,
		             .config = scheduler->config,
		             .inventory = &scheduler->inventory,
		             .hook = lane->hook,
		             .record = record,
		             .is_once = scheduler->once };
}

/* record is NULL for one that is gone, or cannot be read. */
static uint64_t lane_due(const struct scheduler *scheduler, const struct lane *lane, struct record *record)
{
	if (!record)
		return NEVER;
	struct job job = make_job(scheduler, lane, record);
	if (lane->step->size_class && lane->step->size_class(&job) != lane->size_class)
		return NEVER;
	uint64_t due_usec = lane->step->due(&job);
	if (due_usec <= clock_realtime() && crash_is_anothers(scheduler->store, record))
		return clock_realtime() + STILL_USEC / 6;
	return due_usec;
}

static void enqueue(struct scheduler *scheduler, const char *id, struct record *record)
{
	/* A new crash may get the ID of one that has been removed, and nothing has been tried for it yet. */
	const struct stored_crash *known = inventory_find(&scheduler->inventory, id);
	bool is_new = !record || !known || known->arrived_usec != record_arrival(record, clock_realtime());
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count) {
		if (is_new)
			json_object_del(lane->queue.tried, id);
		queue_set(&lane->queue, id, record, lane_due(scheduler, lane, record));
	}
	if (record)
		inventory_note(&scheduler->inventory, record);
	else
		inventory_forget(&scheduler->inventory, id);
}

static void enqueue_record(struct record *record, void *scheduler)
{
	enqueue(scheduler, record->id, record);
}

void scheduler_reset(struct scheduler *scheduler)
{
	static const struct step *const steps[] = {
		&step_recover,  &step_count,   &step_access,   &step_trace,    &step_retrace,
		&step_remember, &step_preview, &step_compress, &step_announce, &step_upload,
		&step_sentry,   &step_symbols, NULL,
	};

	const struct config *config = scheduler->config;
	if (scheduler->started_usec == 0)
		scheduler->started_usec = clock_monotonic();
	free_lanes(scheduler);
	inventory_init(&scheduler->inventory, scheduler->store, config);
	if (scheduler->store->crashes_fd < 0)
		return;

	for (const struct step *const *step = steps; *step; step++)
		add_lanes(scheduler, *step, NULL);
	FOREACH_N(section, config->sections, config->section_count)
		if (section->scope == SCOPE_HOOK && config_settings(config, section).command)
			add_lanes(scheduler, &step_hook, section->name);

	struct catalog_visit visit = { .part = RECORD_SUMMARY, .callback = enqueue_record, .context = scheduler };
	int r = catalog_each(scheduler->store, &visit);
	if (r < 0)
		log_failure(r, "%s/" CRASHES_FOLDER " cannot be listed", scheduler->store->path);
	scheduler->inventory.unreadable = visit.misses.unreadable;
	scheduler->inventory.unindexed = visit.unindexed;
}

void scheduler_consider(struct scheduler *scheduler, const char *id)
{
	AUTO_RECORD struct record *record = NULL;
	int r = record_load(scheduler->store, id, RECORD_SUMMARY, &record);
	if (r < 0 && r != -ENOENT)
		record_log_failure(scheduler->store, id, r);
	enqueue(scheduler, id, record);
}

void scheduler_new_pass(struct scheduler *scheduler)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count)
		json_object_clear(lane->queue.tried);
}

/* It copies the worker's texts. In the child, gives 0 and a store handle of its own. */
static pid_t start_worker(struct scheduler *scheduler, struct worker worker)
{
	pid_t pid = fork();
	if (pid < 0) {
		scheduler->failed = true;
		return log_failure(last_error(), "No worker could be started");
	}
	if (pid > 0) {
		worker.pid = pid;
		worker.hook = text_copy(worker.hook ?: "");
		worker.id = text_copy(worker.id ?: "");
		worker.service = text_copy_or_null(worker.service);
		*APPEND(scheduler->workers, scheduler->worker_count) = worker;
		return pid;
	}

	/* With a limit of 1 a process is not captured: a crash of the work on a crash must not make more work. */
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
	AUTO(lock_release) struct lock lock = { 0 };
	struct job job = make_job(scheduler, lane, NULL);
	int r = lock_take_job(&lock, scheduler->store, lane->step->name, lane->hook, id, LOCK_TIMEOUT_USEC);
	if (r >= 0)
		r = record_load(scheduler->store, id, RECORD_WHOLE, &job.record);
	if (r >= 0 && lane->step->due(&job) <= clock_realtime() && !crash_is_anothers(job.store, job.record))
		r = lane->step->run(&job);
	record_free(&job.record);
	lock_release(&lock);
	space_hand_over(scheduler->store);

	/* The crash was removed, someone else is at it, or the step was given up. */
	if (r >= 0 || r == -ENOENT || r == -EAGAIN || r == -ECANCELED)
		return 0;
	AUTO_FREE char *file = crash_file_name(id, FILE_RECORD), *path = crash_file_path(scheduler->store, file);
	return log_failure(r, "The %s step could not update %s", lane->step->name, path);
}

size_t scheduler_running(const struct scheduler *scheduler, const struct step *step, const char *name)
{
	size_t count = 0;
	FOREACH_N(worker, scheduler->workers, scheduler->worker_count)
		count += worker->step == step && streq(worker->hook, name);
	return count;
}

static bool works_in_lane(const struct worker *worker, const struct lane *lane)
{
	return worker->step == lane->step && worker->size_class == lane->size_class && streq(worker->hook, lane->hook);
}

static size_t count_workers(const struct scheduler *scheduler, const struct lane *lane)
{
	size_t count = 0;
	FOREACH_N(worker, scheduler->workers, scheduler->worker_count)
		count += works_in_lane(worker, lane);
	return count;
}

struct dispatch {
	const struct scheduler *scheduler;
	const struct lane *lane;
	bool has_only_spare_places;
};

/* Whether a small crash of the same program came earlier, and is about to be announced. */
static bool has_crash_ahead(const struct inventory *inventory, const char *id)
{
	const struct stored_crash *own = inventory_find(inventory, id);
	uint64_t oldest_usec = sub_or_zero(clock_realtime(), MAX_ORDER_WAIT_USEC);
	/* The records that changed last are at the end. */
	for (size_t i = inventory->crash_count; own && i-- > 0;) {
		const struct stored_crash *other = &inventory->crashes[i];
		if (other->is_announced_soon && other->arrived_usec < own->arrived_usec &&
		    other->arrived_usec > oldest_usec && owners_are_kin(other->owner, own->owner, SAME_PROGRAM))
			return true;
	}
	return false;
}

/*
 * A crash's novelty waits for the earlier crashes of its program, so that the first is the one that is new. Just after
 * an upgrade it also waits for their retrace, without which an old bug would seem new. It waits only for work that is
 * going on.
 */
static bool novelty_must_wait(const struct scheduler *scheduler, const struct queue *queue, const char *id)
{
	const struct inventory *inventory = &scheduler->inventory;
	const struct stored_crash *own = inventory_find(inventory, id);
	if (!own)
		return false;
	bool has_just_started = clock_monotonic() < scheduler->started_usec + MAX_ORDER_WAIT_USEC;
	bool is_fresh = has_just_started || clock_realtime() < own->arrived_usec + MAX_ORDER_WAIT_USEC;
	bool is_tracing = is_fresh && scheduler_running(scheduler, &step_trace, NULL) > 0;
	bool is_retracing = has_just_started && scheduler_running(scheduler, &step_retrace, NULL) > 0;

	for (size_t i = inventory->crash_count; i-- > 0;) {
		const struct stored_crash *other = &inventory->crashes[i];
		if (other->arrived_usec >= own->arrived_usec || !owners_are_kin(other->owner, own->owner, SAME_PROGRAM))
			continue;
		if (is_retracing && other->signature_version < SIGNATURE_VERSION && stored_crash_has_data(other))
			return true;
		if (!other->awaits_novelty)
			continue;
		if (json_object_get(queue->waiting, other->id)) {
			if (!json_object_get(queue->tried, other->id))
				return true;
		} else if (is_tracing && other->is_announced_soon) {
			return true;
		}
	}
	return false;
}

static bool may_start(struct queue_entry entry, const void *context)
{
	const struct dispatch *dispatch = context;
	if (dispatch->lane->step->keeps_order && has_crash_ahead(&dispatch->scheduler->inventory, entry.id))
		return false;
	if (dispatch->lane->step == &step_remember &&
	    novelty_must_wait(dispatch->scheduler, &dispatch->lane->queue, entry.id))
		return false;
	FOREACH_N(worker, dispatch->scheduler->workers, dispatch->scheduler->worker_count) {
		if (!works_in_lane(worker, dispatch->lane))
			continue;
		if (streq(worker->id, entry.id) ||
		    (dispatch->has_only_spare_places && streq(worker->service, entry.service)))
			return false;
	}

	/* What has failed waits for the next pass, unless its record names a time of its own. */
	uint64_t tried_usec = object_number(dispatch->lane->queue.tried, entry.id, 0);
	return tried_usec == 0 || (!dispatch->scheduler->once && entry.due_usec > tried_usec);
}

/* Some steps name a time only to be asked again then. Says whether the crash is still due. */
static bool ask_again(struct scheduler *scheduler, struct lane *lane, const char *id, uint64_t now_usec)
{
	AUTO_RECORD struct record *record = NULL;
	record_load(scheduler->store, id, RECORD_BRIEF, &record);
	uint64_t due_usec = lane_due(scheduler, lane, record);
	if (due_usec > now_usec)
		queue_set(&lane->queue, id, record, due_usec);
	return due_usec <= now_usec;
}

static uint64_t dispatch_lane(struct scheduler *scheduler, struct lane *lane)
{
	uint64_t next_usec = NEVER, now_usec = clock_realtime();
	for (size_t running; (running = count_workers(scheduler, lane)) < lane->step->width + lane->step->spare;) {
		struct dispatch dispatch = { .scheduler = scheduler,
			                     .lane = lane,
			                     .has_only_spare_places = running >= lane->step->width };
		struct queue_entry entry = queue_next(&lane->queue, now_usec, may_start, &dispatch, &next_usec);
		if (!entry.id)
			return next_usec;
		AUTO_FREE char *id = text_copy(entry.id);
		if (entry.due_usec != DUE_NOW && !ask_again(scheduler, lane, id, now_usec))
			continue;

		queue_take_turn(&lane->queue, id, now_usec);
		struct worker worker = {
			.step = lane->step,
			.size_class = lane->size_class,
			.hook = (char *)lane->hook,
			.id = id,
			.service = (char *)entry.service,
		};
		if (start_worker(scheduler, worker) == 0)
			_exit(run_job(scheduler, lane, id) < 0);
	}
	return NEVER;
}

uint64_t scheduler_dispatch(struct scheduler *scheduler)
{
	uint64_t next_usec = NEVER;
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count)
		next_usec = MIN(next_usec, dispatch_lane(scheduler, lane));
	return next_usec;
}

void scheduler_start_chore(struct scheduler *scheduler, const char *name, int (*chore)(struct scheduler *))
{
	if (start_worker(scheduler, (struct worker){ .hook = (char *)name }) == 0)
		_exit(chore(scheduler) < 0);
}

/* status is its wait status. */
static void forget_worker(struct scheduler *scheduler, struct worker *worker, int status)
{
	bool was_stopped =
		status >= 0 && WIFSIGNALED(status) && (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGINT);
	if (was_stopped && worker->step)
		step_take_back_attempt(worker->step, &(struct job){ .store = scheduler->store, .hook = worker->hook },
		                       worker->id);
	free(worker->service);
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
			scheduler->has_leftovers |= WIFSIGNALED(status);
			if (worker->step)
				scheduler_consider(scheduler, worker->id);
			forget_worker(scheduler, worker, status);
			break;
		}
}

void scheduler_free(struct scheduler *scheduler)
{
	FOREACH_N(worker, scheduler->workers, scheduler->worker_count)
		kill(worker->pid, SIGTERM);
	uint64_t deadline_usec = clock_deadline(STOP_TIMEOUT_USEC);
	while (scheduler->worker_count > 0)
		forget_worker(scheduler, scheduler->workers, child_wait(scheduler->workers->pid, deadline_usec));
	free(TAKE(scheduler->workers, NULL));
	free_lanes(scheduler);
}
