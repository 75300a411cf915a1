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
#include "store/records.h"
#include "store/retention/stored_crash.h"
#include "store/space.h"

/* A worker that is told to stop needs a few seconds to end rclone or a hook, and to clean up after it. */
#define STOP_TIMEOUT_USEC (20 * SEC)
/* A crash that is stuck holds up the later ones of its service for no longer than this. */
#define MAX_ORDER_WAIT_USEC MINUTE

/* A crash in a lane. The times are real ones. */
struct waiting {
	uint64_t arrived_usec, due_usec;
	uint64_t tried_usec;              /* when it last started in this pass, or 0 */
	uint64_t holds_up_until_usec;     /* the later crashes of its service */
	bool was_tried;                   /* by this daemon, or perhaps by an earlier one */
	struct map_entry *user, *service; /* among the lane's turns */
};

static void free_lanes(struct scheduler *scheduler)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count) {
		map_free(&lane->waiting);
		map_free(&lane->turns);
	}
	free(TAKE(scheduler->lanes, NULL));
	scheduler->lane_count = 0;
	inventory_free(&scheduler->inventory);
}

static void add_lanes(struct scheduler *scheduler, const struct step *step, const char *hook)
{
	for (enum size_class size_class = SIZE_SMALL; size_class < SIZE_CLASS_COUNT; size_class++) {
		*APPEND(scheduler->lanes, scheduler->lane_count) =
			(struct lane){ .step = step, .hook = hook, .size_class = size_class };
		if (!step->size_class)
			return;
	}
}

static struct job make_job(const struct scheduler *scheduler, const struct lane *lane, struct record *record)
{
	return (struct job){ .step = lane->step,
		             .store = scheduler->store,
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

/* Only what will be done in a moment does. */
static bool holds_up_others(const struct scheduler *scheduler, const struct lane *lane, const struct record *record)
{
	if (record->outcome == OUTCOME_CAPTURING)
		return !scheduler->once && record->core_bytes <= SMALL_CORE_BYTES;
	return lane->step->order != ORDER_FREE && lane->size_class == SIZE_SMALL;
}

/* Puts the crash into the lane, or takes it out. */
static void update_lane(const struct scheduler *scheduler, struct lane *lane, const char *id, struct record *record)
{
	uint64_t due_usec = lane_due(scheduler, lane, record), now_usec = clock_realtime();
	if (due_usec == NEVER) {
		map_remove(&lane->waiting, id);
		if (lane->waiting.count == 0)
			map_free(&lane->turns);
		return;
	}

	/* A new crash may get the ID of one that has been removed, and nothing has been tried for it yet. */
	struct map_entry *entry = map_add(&lane->waiting, id);
	struct waiting *waiting = entry->pointer = entry->pointer ?: must(calloc(1, sizeof(struct waiting)));
	uint64_t arrived_usec = record_arrival(record, now_usec);
	if (!waiting->user || waiting->arrived_usec != arrived_usec)
		*waiting = (struct waiting){ .arrived_usec = arrived_usec,
			                     .was_tried = arrived_usec < scheduler->started_usec };

	struct owner owner = record_owner(record);
	AUTO_FREE char *user = text_format("%" PRIu64, owner.uid);
	AUTO_FREE char *service = text_format("%s %" PRIx64, user, owner.service);
	waiting->user = map_add(&lane->turns, user);
	waiting->service = map_add(&lane->turns, service);
	waiting->due_usec = due_usec;
	waiting->holds_up_until_usec = 0;
	if (due_usec <= now_usec + SEC && holds_up_others(scheduler, lane, record))
		waiting->holds_up_until_usec = MAX(arrived_usec, scheduler->started_usec) + MAX_ORDER_WAIT_USEC;
}

static void enqueue(struct scheduler *scheduler, const char *id, struct record *record)
{
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count)
		update_lane(scheduler, lane, id, record);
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
		&step_trace,  &step_retrace, &step_preview, &step_compress, &step_announce,
		&step_upload, &step_sentry,  &step_symbols, NULL,
	};

	const struct config *config = scheduler->config;
	if (scheduler->started_usec == 0)
		scheduler->started_usec = clock_realtime();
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
		FOREACH_ENTRY(entry, &lane->waiting)
	((struct waiting *)entry->pointer)->tried_usec = 0;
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

static int run_job(const struct scheduler *scheduler, const struct lane *lane, const char *id, bool is_first_try)
{
	/* A second daemon, such as one run with --once, may be at the same job, or may just have done it. */
	AUTO(lock_release) struct lock lock = { 0 };
	struct job job = make_job(scheduler, lane, NULL);
	job.is_first_try = is_first_try;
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

/* With an ID or a service, only those that are at that. */
static size_t count_workers(const struct scheduler *scheduler, const struct lane *lane, const char *id,
                            const char *service)
{
	size_t count = 0;
	FOREACH_N(worker, scheduler->workers, scheduler->worker_count)
		count += works_in_lane(worker, lane) && (!id || streq(worker->id, id)) &&
		         (!service || streq(worker->service, service));
	return count;
}

/* Gives, for each service, the arrival of its first crash that is on its way to being announced. */
static struct map find_firsts(const struct scheduler *scheduler, uint64_t now_usec)
{
	struct map firsts = { 0 };
	FOREACH_N(lane, scheduler->lanes, scheduler->lane_count) {
		FOREACH_ENTRY(entry, &lane->waiting)
		{
			const struct waiting *waiting = entry->pointer;
			if (waiting->holds_up_until_usec < now_usec ||
			    (waiting->tried_usec != 0 && count_workers(scheduler, lane, entry->key, NULL) == 0))
				continue;
			struct map_entry *first = map_add(&firsts, waiting->service->key);
			first->number = MIN(first->number ?: NEVER, waiting->arrived_usec);
		}
	}
	return firsts;
}

static bool may_start(const struct scheduler *scheduler, const struct lane *lane, const struct map_entry *entry,
                      const struct map *firsts)
{
	const struct waiting *waiting = entry->pointer;
	const struct map_entry *first = map_find(firsts, waiting->service->key);
	if ((first && first->number < waiting->arrived_usec) || count_workers(scheduler, lane, entry->key, NULL) > 0)
		return false;
	if (count_workers(scheduler, lane, NULL, NULL) >= lane->step->width &&
	    count_workers(scheduler, lane, NULL, waiting->service->key) > 0)
		return false;

	/* What has failed waits for the next pass, unless its record names a time of its own. */
	return waiting->tried_usec == 0 || (!scheduler->once && waiting->due_usec > waiting->tried_usec);
}

/* Users take turns, and so do each user's services. Within a service, crashes go in the order in which they came. */
static bool goes_before(const struct waiting *a, const struct waiting *b)
{
	int order = compare_u64(a->user->number, b->user->number)
	                    ?: compare_u64(a->service->number, b->service->number)
	                       ?: compare_u64(a->arrived_usec, b->arrived_usec);
	return order < 0;
}

/* NULL if none can start. next_usec is lowered to when another will be due. */
static struct map_entry *find_next(const struct scheduler *scheduler, const struct lane *lane, uint64_t *next_usec)
{
	uint64_t now_usec = clock_realtime();
	AUTO(map_free) struct map firsts = { 0 };
	if (lane->step->order == ORDER_KEPT && lane->waiting.count > 0)
		firsts = find_firsts(scheduler, now_usec);

	struct map_entry *best = NULL;
	FOREACH_ENTRY(entry, &lane->waiting)
	{
		const struct waiting *waiting = entry->pointer;
		if (waiting->due_usec > now_usec)
			*next_usec = MIN(*next_usec, waiting->due_usec);
		else if ((!best || goes_before(waiting, best->pointer)) && may_start(scheduler, lane, entry, &firsts))
			best = entry;
	}
	return best;
}

static void start_job(struct scheduler *scheduler, struct lane *lane, const struct map_entry *entry)
{
	struct waiting *waiting = entry->pointer;
	waiting->user->number = waiting->service->number = ++lane->turn_count;
	waiting->tried_usec = clock_realtime();
	bool is_first_try = !TAKE(waiting->was_tried, true);
	struct worker worker = {
		.step = lane->step,
		.size_class = lane->size_class,
		.hook = (char *)lane->hook,
		.id = entry->key,
		.service = waiting->service->key,
	};
	if (start_worker(scheduler, worker) == 0)
		_exit(run_job(scheduler, lane, entry->key, is_first_try) < 0);
}

static uint64_t dispatch_lane(struct scheduler *scheduler, struct lane *lane)
{
	uint64_t next_usec = NEVER;
	while (count_workers(scheduler, lane, NULL, NULL) < lane->step->width + lane->step->spare) {
		const struct map_entry *entry = find_next(scheduler, lane, &next_usec);
		if (!entry)
			return next_usec;

		/* Some steps name a time only to be asked again then. */
		AUTO_FREE char *id = text_copy(entry->key);
		if (((struct waiting *)entry->pointer)->due_usec != DUE_NOW)
			scheduler_consider(scheduler, id);
		entry = map_find(&lane->waiting, id);
		if (entry && ((struct waiting *)entry->pointer)->due_usec <= clock_realtime())
			start_job(scheduler, lane, entry);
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
		step_take_back_attempt(
			&(struct job){ .step = worker->step, .store = scheduler->store, .hook = worker->hook },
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
