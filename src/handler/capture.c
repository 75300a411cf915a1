/*
 * A capture is a line of values. Each is made by one step, and then only read:
 *
 *     intake -> identify -> facts -> plan -> let go -> transfer -> result -> outcome -> commit
 *
 * The handler interprets none of the core. It starts a reader first, which tells it the facts and makes the stacks
 * core. If that fails, the capture goes on without either, and stores the stream whole.
 *
 * A method that cannot go on leads to a new plan, and never to a change of the old one.
 */
#include "handler/capture.h"

#include "base/log.h"
#include "daemon/notify/entries.h"
#include "handler/exclude.h"
#include "handler/let_go.h"
#include "handler/privileges.h"
#include "handler/transfer/stream.h"
#include "handler/transfer/transfer.h"
#include "process/memory.h"
#include "store/corefile/stacksfile.h"
#include "store/retention/burst.h"
#include "storer/commit.h"
#include "storer/reserve.h"
#include "storer/trial.h"

/* What the steps work with. They change the store and the files, and nothing else here. */
struct capture {
	const struct config *config;
	const struct facts *facts;
	bool is_ordered;             /* by a command, which then tells how it went */
	struct candidate *candidate; /* whose files they close */
	struct intake *intake;
	struct store *store;
	struct crash_files *files;
	struct room_request room;
	struct early *early;
};

/* The plan that was carried out in the end, and what came of it. */
struct attempt {
	struct plan plan;
	struct transfer_result core;
};

static struct stacks_result store_stacks(const struct capture *capture, const struct plan *plan, enum stacks_kind kind)
{
	const struct facts *facts = capture->facts;
	struct stacks_origin origin = { .reader = facts->reader, .core = &facts->core, .kind = kind };
	if (kind == STACKS_OF_PROCESS) {
		origin.memory_fd = &facts->memory->mem_fd;
		FOREACH_SEGMENT(segment, &facts->core)
		memory_add_unreadable(&origin.unreadable, facts->memory, segment_dumped(segment));
	}

	struct crash_files *files = capture->files;
	struct stacks_result result =
		stacks_store(&files->stacks, capture->store, files->record, &origin, plan->max_bytes, SAVE_QUICKLY);
	ranges_free(&origin.unreadable);
	return result;
}

/* The stacks come before the core, so that they remain whatever becomes of it. A stream cannot give them yet. */
static struct stacks_result store_stacks_first(const struct capture *capture, const struct plan *plan)
{
	const struct facts *facts = capture->facts;
	if (plan->keep != KEEP_RECORD && facts->memory)
		return store_stacks(capture, plan, STACKS_OF_PROCESS);
	if (plan->keep != KEEP_RECORD && facts->core.summary.has_all_notes && intake_can_seek(capture->intake))
		return store_stacks(capture, plan, STACKS_OF_CORE);
	return (struct stacks_result){ .status = STACKS_UNREADABLE };
}

static bool stream_can_give_stacks(const struct capture *capture, const struct plan *plan)
{
	if (!capture->facts->core.summary.has_all_notes || intake_can_seek(capture->intake))
		return false;
	if (plan->keep != KEEP_FULL)
		return plan->keep == KEEP_STACKS;
	return plan->method != METHOD_SPLICE && !plan_reads_directly(plan);
}

/* Once a held process has gone, none of its files may be open here. Only the first call has anything to do. */
static void leave_process_files(const void *context)
{
	const struct capture *capture = context;
	struct crash_files *files = capture->files;
	if (!capture->facts->modules)
		modules_close(&capture->candidate->modules);
	else if (files->record->kind == KIND_CRASH)
		keeper_keep_during_hold(&files->binaries, capture->intake, crash_files_dump(files));
	permit_close(&capture->candidate->permit);
	maps_close_files(&capture->candidate->process.maps);
}

static struct transfer_result run_transfer(const struct capture *capture, const struct plan *plan,
                                           struct stacks_from_stream *stacks)
{
	const struct facts *facts = capture->facts;
	/* A process whose stream is read may go at any moment. */
	if (!plan->situation.process_has_gone && (plan->keep != KEEP_FULL || !plan_reads_directly(plan)))
		leave_process_files(capture);
	if (plan->keep != KEEP_FULL)
		return (struct transfer_result){ .stop = STOP_NONE };

	struct core_origin origin = {
		.intake = capture->intake,
		.core = &facts->core,
		.process = facts->memory,
		.before_release = leave_process_files,
		.context = capture,
	};
	if (plan->situation.process_has_gone)
		origin.early = capture->early;
	return transfer_core(plan, &origin, capture->store, capture->files->record, &capture->files->core, stacks);
}

static struct attempt start_anew(const struct capture *capture, struct situation situation)
{
	writer_close(&capture->files->core);
	struct plan plan = reserve_without_evicting(situation, capture->store);
	return (struct attempt){ .plan = plan, .core = run_transfer(capture, &plan, NULL) };
}

/* The process goes first if it can, since an eviction may have to read the whole store. */
static struct plan let_go_and_make_room(const struct capture *capture, const struct plan *plan, bool has_stacks)
{
	struct early *early = capture->early;
	let_go_early(early, capture->facts, plan, has_stacks);
	if (early->way == EARLY_COPIED) {
		leave_process_files(capture);
		let_go_after_copy(early, capture->facts);
	}

	struct situation situation = plan->situation;
	situation.process_has_gone = early->way != EARLY_NOT;
	situation.memory_is_full = early->had_no_room;
	return reserve_by_evicting(plan_make(situation), capture->store, &capture->room);
}

static struct attempt transfer_with_fallbacks(const struct capture *capture, struct plan plan,
                                              struct stacks_from_stream *stacks)
{
	struct attempt attempt = { .plan = plan, .core = run_transfer(capture, &plan, stacks) };

	if (attempt.core.stop == STOP_DISK_IS_SLOW) {
		struct situation situation = plan.situation;
		situation.disk_is_slow = true;
		attempt = start_anew(capture, situation);
	}

	/* Reading the process has left the stream untouched, so that can start from its beginning. */
	if (attempt.core.stop == STOP_MEMORY_UNREADABLE && !plan.situation.process_has_gone) {
		struct situation situation = plan.situation;
		situation.not_direct = "some of its memory could not be read through /proc";
		attempt = start_anew(capture, situation);
	}

	/* What has been spliced stays, and the rest is copied behind it. */
	if (attempt.core.stop == STOP_SPLICE_REFUSED) {
		struct sink file = writer_sink(&capture->files->core);
		attempt = (struct attempt){
			.plan = plan_with_copy(&attempt.plan),
			.core = stream_copy(capture->intake, attempt.core.good_bytes, file, NULL),
		};
	}

	attempt.core = let_go_finish(capture->early, attempt.core);
	if (!core_is_worth_keeping(&attempt.plan, &attempt.core))
		writer_close(&capture->files->core);
	return attempt;
}

static struct plan make_plan(const struct capture *capture, const struct plan *allowed, uint64_t stack_key,
                             bool *ret_took_burst)
{
	if (allowed->keep == KEEP_RECORD || allowed->cause == CAUSE_KEEP || allowed->cause == CAUSE_BUSY)
		return *allowed;
	if (capture->is_ordered)
		return reserve_core(allowed, capture->facts, capture->intake, capture->store);

	enum burst_share share =
		burst_take(capture->store, capture->files->record, &capture->facts->settings, stack_key);
	capture->files->record->past_burst = share == BURST_SPARE;
	*ret_took_burst = share != BURST_SPENT;
	if (*ret_took_burst)
		return reserve_core(allowed, capture->facts, capture->intake, capture->store);

	struct situation situation = allowed->situation;
	situation.burst_is_spent = true;
	return plan_make(situation);
}

static int keep_crash(const struct capture *capture, const struct plan *allowed)
{
	const struct facts *facts = capture->facts;
	struct stacks_result stacks = store_stacks_first(capture, allowed);
	bool took_burst = false;
	uint64_t stack_key = stacks.stack_key ?: facts->core.summary.stack_key;
	struct plan plan = make_plan(capture, allowed, stack_key, &took_burst);
	plan = let_go_and_make_room(capture, &plan, stacks.status != STACKS_UNREADABLE);

	AUTO(stacks_from_stream_close) struct stacks_from_stream pieces = { 0 };
	bool collects_stacks = stacks.status == STACKS_UNREADABLE && stream_can_give_stacks(capture, &plan);
	if (collects_stacks)
		stacks_from_stream_open(&pieces, facts->reader);
	struct attempt attempt = transfer_with_fallbacks(capture, plan, collects_stacks ? &pieces : NULL);
	leave_process_files(capture);

	/* From a core that is kept, the daemon makes the stacks. */
	bool needs_stacks = collects_stacks && !core_is_worth_keeping(&attempt.plan, &attempt.core);
	if (needs_stacks)
		stream_collect_stacks(capture->intake, &pieces);
	uint64_t hold_usec = intake_finish(capture->intake);
	privileges_enter_storing_phase();
	facts->reader->patience_usec = READER_PATIENCE_USEC;
	facts->reader->max_job_usec = UNLIMITED;
	if (needs_stacks) {
		space_catch_up(capture->store); /* the core that was dropped has left room for them */
		stacks_from_stream_hand_over(&pieces, facts->reader);
		stacks = store_stacks(capture, &plan, STACKS_OF_PARTS);
	}

	struct result result = commit_files(capture->store, capture->files, facts, &attempt.plan, attempt.core, stacks);
	if (took_burst && !crash_core(capture->files->record))
		burst_give_back(capture->store, capture->files->record, &facts->settings, stack_key);
	return commit_record(capture->store, capture->files, facts, &attempt.plan, &result, hold_usec);
}

static int begin_and_keep_crash(const struct capture *capture)
{
	struct crash_files *files = capture->files;
	int r = record_take_id(capture->store, files->record, &files->busy);
	if (r < 0)
		return r;

	make_room_for_files(&capture->room);
	struct plan allowed = plan_by_settings(capture->facts, capture->store);
	/* By this record a command knows to wait. A failure here may pass, and the last write decides. */
	files->has_first_record = record_save(capture->store, files->record, SAVE_QUICKLY) >= 0;
	if (capture->candidate->is_found && !capture->is_ordered)
		room_keep_for_successor(&capture->candidate->process, capture->store);
	if (allowed.keep == KEEP_RECORD)
		modules_close(&capture->candidate->modules);
	else if (!capture->is_ordered)
		entry_started(files->record);
	return keep_crash(capture, &allowed);
}

static void log_end(const struct capture *capture, int result)
{
	const struct record *record = capture->files->record;
	if (result >= 0) {
		entry_outcome(capture->store, record);
	} else if (capture->files->has_first_record) {
		log_failure(result, "The record of %s could not be finished, and is left to corecatchd", record->id);
	} else {
		AUTO_FREE char *explanation = store_explain(&capture->config->settings, result);
		entry_lost(record, explanation);
	}
}

int capture_crash(const struct config *config, const struct arguments *arguments, struct intake *intake,
                  struct reader *reader, char **ret_id)
{
	intake_set_limits(intake, &(struct settings){ .max_hold_usec = UNLIMITED,
	                                              .max_stall_usec = config->settings.max_stall_usec });
	limit_reader_in_hold(reader, &config->settings);
	AUTO(candidate_close) struct candidate candidate;
	identify_process(&candidate, config, arguments, intake, reader);
	AUTO(store_close) struct store store = STORE_NONE;
	int r = store_open(&store, &config->settings, STORE_WRITE);

	AUTO(facts_free) struct facts facts;
	facts_gather(&facts, config, arguments, &candidate, intake, reader);
	privileges_enter_copying_phase(candidate.has_memory);
	if (facts.memory)
		exclude_memory(&facts, intake);
	intake_set_limits(intake, &facts.settings);

	AUTO(crash_files_close) struct crash_files files = CRASH_FILES_NONE;
	files.record = record_copy(facts.description);
	files.binaries = (struct keeper){ .facts = &facts,
		                          .modules = &candidate.modules,
		                          .debug_files = &candidate.debug_files,
		                          .record = files.record };
	struct eviction_notes evicted = { 0 };
	struct early early = {
		.intake = intake, .permit = &candidate.permit, .store = &store, .parking = PARKING_NONE
	};
	struct capture capture = {
		.config = config,
		.facts = &facts,
		.is_ordered = arguments->order,
		.candidate = &candidate,
		.intake = intake,
		.store = &store,
		.files = &files,
		.room = { .store = &store, .config = config, .record = files.record, .notes = &evicted },
		.early = &early,
	};
	if (r >= 0)
		r = begin_and_keep_crash(&capture);

	intake_finish(intake);
	if (!capture.is_ordered) {
		config_log_problems(config);
		log_end(&capture, r);
	}
	/* This may take long, so the daemon is not kept from the crash meanwhile. */
	lock_release(&files.busy);
	keeper_close(&files.binaries);
	evictions_write_notes(&store, &evicted);
	space_hand_over(&store);
	if (r >= 0)
		*ret_id = text_copy(files.record->id);
	return r;
}

bool capture_run(const struct config *config, const struct arguments *arguments, struct intake *intake,
                 struct reader *reader)
{
	if (crash_is_trial(arguments, intake))
		return trial_answer(&config->settings, intake);
	AUTO_FREE char *id = NULL;
	return capture_crash(config, arguments, intake, reader, &id) >= 0;
}
