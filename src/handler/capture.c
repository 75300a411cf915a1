/*
 * A capture takes, lets go, and only then stores:
 *
 *     identify -> facts -> stacks -> plan -> take -> let go -> hand over to the storer
 *
 * A small core is taken and let go right after the first step. A process whose memory cannot be taken is let go last.
 *
 * The handler interprets none of the core. A reader tells it the facts and makes the stacks core. If that fails, the
 * capture goes on without either, and the stream is stored whole.
 */
#include "handler/capture.h"

#include "base/io.h"
#include "base/log.h"
#include "crash/burst.h"
#include "crash/entry.h"
#include "crash/json.h"
#include "crash/run_folder.h"
#include "handler/direct_checks.h"
#include "handler/facts.h"
#include "handler/transfer.h"

#include <fcntl.h>

/* A stacks core of up to this size is made in memory without a look at the room. */
#define USUAL_STACKS_BYTES (16 * MIB)

struct capture {
	const struct arguments *arguments;
	struct intake *intake;
	struct reader *reader;
	struct crashed_process crashed;
	struct facts facts;
	struct early early;
	struct storer storer;
	int announcement_fd;

	struct handed_crash crash; /* what the storer is told */
	int stacks_fd;             /* until it has been handed over */
	uint64_t stack_key;
	bool took_burst;
};

static void capture_close(struct capture *capture)
{
	storer_close(&capture->storer);
	fd_close(&capture->stacks_fd);
	fd_close(&capture->announcement_fd);
	facts_free(&capture->facts);
	crashed_process_close(&capture->crashed);
}

static void start_storer(struct capture *capture)
{
	const struct record *record = capture->facts.description ?: capture->crashed.description;
	struct handed_setup setup = { .allowed_user = record_allowed_user(record),
		                      .is_ordered = capture->arguments->order };
	process_files_hand_over(&capture->crashed.files, &capture->storer, setup, capture->reader, capture->stacks_fd);
}

/*
 * If the process will wait for the storer, that had better get ready now. To choose among files, it takes the stacks,
 * and a crash that may turn out to be a repeat needs none at all.
 */
static void start_storer_if_awaited(struct capture *capture)
{
	const struct crashed_process *crashed = &capture->crashed;
	if (capture->arguments->order && capture->arguments->order->has_seen)
		return;
	bool is_held_to_end = crashed->settings.release == RELEASE_HOLD && crashed->settings.keep == KEEP_FULL;
	if (crashed->is_found && (crashed->files.patience_usec > 0 || is_held_to_end) &&
	    crashed->files.modules.count <= BINARIES_MAX)
		start_storer(capture);
}

/* Once the process has gone, nothing of ours may stand in the way of what its caller does next. */
static void leave_process_files(struct capture *capture)
{
	struct crashed_process *crashed = &capture->crashed;
	const struct settings *settings = &crashed->settings;
	uint64_t patience_usec = TAKE(crashed->files.patience_usec, 0);
	if (patience_usec > 0) {
		start_storer(capture);
		storer_await_urgent_files(
			&capture->storer,
			MIN(patience_usec, MIN(settings->max_hold_usec, settings->max_stall_usec) / 2));
	}
	maps_close_files(&crashed->process.maps);
	if (capture->early.way != EARLY_RELEASED)
		permit_close(&crashed->permit);
}

/* Only the first call has anything to do. */
static void let_go(struct capture *capture)
{
	leave_process_files(capture);
	intake_release(capture->intake);
	capture->reader->patience_usec = READER_PATIENCE_USEC;
	capture->reader->max_job_usec = UNLIMITED;
}

/* Its size is only an estimate. Should it not end in time, the capture goes on as for any other. */
static void take_small_core(struct capture *capture)
{
	crashed_process_await_description(&capture->crashed);
	leave_process_files(capture);
	intake_enlarge_buffer(capture->intake);
	intake_read_start(capture->intake, 2 * DIRECT_THRESHOLD_BYTES, UNLIMITED);
	if (capture->intake->is_whole)
		let_go(capture);
}

static void make_stacks(struct capture *capture, struct stacks_origin origin)
{
	origin.reader = capture->reader;
	origin.core = &capture->facts.core;
	origin.wants_deep_key = capture->arguments->order;
	uint64_t max_bytes = USUAL_STACKS_BYTES;
	if (capture->facts.core.summary.thread_count > 1)
		max_bytes = MAX(max_bytes, 4 * room_allowance().dirty_bytes);
	capture->stacks_fd = stacks_ask(&origin, max_bytes, &capture->stack_key);
	capture->crash.stacks_error = MIN(capture->stacks_fd, 0);
}

/* The stacks come before the core, so that they remain whatever becomes of it. A stream cannot give them yet. */
static void make_stacks_first(struct capture *capture)
{
	const struct facts *facts = &capture->facts;
	if (facts->memory) {
		AUTO(ranges_free) struct ranges unreadable = { 0 };
		FOREACH_SEGMENT(segment, &facts->core)
			memory_add_unreadable(&unreadable, facts->memory, segment_dumped(segment));
		make_stacks(capture, (struct stacks_origin){ .kind = STACKS_OF_PROCESS,
		                                             .memory_fd = &facts->memory->mem_fd,
		                                             .ranges = unreadable });
	} else if (facts->core.summary.has_all_notes && capture->intake->is_whole) {
		make_stacks(capture, (struct stacks_origin){ .kind = STACKS_OF_CORE });
	}
}

static void make_stacks_of_stream(struct capture *capture, struct stream_parts *parts)
{
	stream_parts_finish(parts, capture->intake);
	let_go(capture);
	make_stacks(capture, (struct stacks_origin){ .kind = STACKS_OF_PARTS, .ranges = parts->wanted });
}

static bool take_from_burst(struct capture *capture)
{
	struct facts *facts = &capture->facts;
	capture->stack_key = capture->stack_key ?: facts->core.summary.stack_key;
	enum burst_share share = burst_take(facts->description, &facts->settings, capture->stack_key);
	facts->description->past_burst = share == BURST_SPARE;
	capture->took_burst = share != BURST_SPENT;
	return capture->took_burst;
}

/* NULL if the memory can be read from the process. */
static const char *find_obstacle(const struct facts *facts, const struct intake *intake)
{
	if (facts->process && !intake_will_hold(intake, facts->core.summary.core_bytes))
		return "its whole core was in the pipe already";
	if (!facts->memory)
		return NOT_DIRECT_WITHOUT_MEMORY;
	return direct_find_obstacle(&facts->core, facts->memory);
}

/* Counts what is not holes. For a process that takes a walk, which can wait if that is about to be let go. */
static void count_touched_bytes(struct capture *capture, struct situation *situation)
{
	const struct facts *facts = &capture->facts;
	if (capture->intake->is_whole) {
		situation->touched_bytes = intake_data_bytes(capture->intake);
		situation->touched_may_be_zeros = !capture->intake->can_hold;
	} else if (capture->early.way == EARLY_COPIED) {
		situation->touched_bytes = align_up(facts->core.summary.notes.end, BLOCK_BYTES) + BLOCK_BYTES +
		                           capture->early.saved.total_bytes;
	} else if (facts->memory) {
		situation->touched_bytes = touched_bytes_count(&facts->core, facts->memory);
	}
}

static struct plan make_plan(struct capture *capture)
{
	const struct facts *facts = &capture->facts;
	struct situation situation = {
		.settings = &facts->settings,
		.limits = facts->limits,
		.core_bytes = facts->description->core_bytes,
		.touched_bytes = UNKNOWN,
		.left_out_bytes = ranges_bytes(&capture->intake->left_out),
		.is_snapshot = facts->description->kind == KIND_SNAPSHOT,
		.cannot_splice = capture->intake->is_socket,
		.listener_is_busy = capture->arguments->listener_is_busy,
		.room_bytes = UNLIMITED,
	};
	if (plan_most_kept(&facts->settings, facts->limits) != KEEP_FULL || situation.listener_is_busy)
		return plan_make(situation);
	situation.burst_is_spent = !capture->arguments->order && !take_from_burst(capture);
	if (situation.burst_is_spent)
		return plan_make(situation);

	const char *obstacle = find_obstacle(facts, capture->intake);
	situation.cannot_read_directly = obstacle;
	if ((facts->process && !capture->crashed.is_small) || facts->settings.method == METHOD_DIRECT)
		facts->description->not_direct = text_copy_or_null(obstacle);

	/* The estimate counts memory that is not dumped. Before anything is given up, it is counted exactly. */
	if (facts->memory)
		situation.touched_bytes = touched_bytes_estimate(&facts->core, facts->memory);
	struct plan plan = plan_make(situation);
	if (plan.shortfall == SHORTFALL_NONE && facts->memory)
		return plan;
	count_touched_bytes(capture, &situation);
	return plan_make(situation);
}

/* Takes what the plan keeps of the process, and lets that go. Where nothing can be taken, it stays held. */
static void take_and_let_go(struct capture *capture, const struct plan *plan)
{
	const struct facts *facts = &capture->facts;
	struct early *early = &capture->early;
	if (facts->process && !capture->arguments->order)
		room_keep_for_successor(facts->process, record_program(facts->description));

	bool may_take = facts->memory && plan->keep == KEEP_FULL && facts->settings.release != RELEASE_HOLD;
	bool is_stream_by_choice = facts->settings.method == METHOD_SPLICE || facts->settings.method == METHOD_COPY;
	if (may_take && plan->method == METHOD_DIRECT) {
		early_take_memory(early, plan);
	} else if (may_take && capture->crashed.role == HOLD_NONE && !is_stream_by_choice) {
		leave_process_files(capture);
		early_take_stream(early, plan);
	}

	if (early->way == EARLY_NOT) {
		permit_close(early->permit);
		return;
	}
	let_go(capture);
	early_go_on(early);
}

static const struct storer_reply *tell_storer(struct capture *capture, enum handover_kind kind)
{
	const struct facts *facts = &capture->facts;
	struct record *record = facts->description;
	if (capture->reader->failure)
		text_replace(&record->reader_error, capture->reader->failure);

	AUTO(text_list_free) struct text_list texts = { 0 };
	*APPEND(texts.items, texts.count) = record_format(record, RECORD_FOR_HOOK);
	if (facts->process && capture->crashed.error_report && kind == HAND_FINISH)
		text_list_add(&texts, "%s", capture->crashed.error_report);
	struct span bytes = texts_join(&texts);
	AUTO_FREE void *joined = (void *)bytes.bytes;
	AUTO_CLOSE int stacks_fd = TAKE(capture->stacks_fd, -1);
	struct span crash = { .bytes = &capture->crash, .length = sizeof(capture->crash) };
	return storer_ask(&capture->storer, (struct message_header){ .kind = kind }, crash, bytes, stacks_fd, NULL);
}

static void note_headers(struct handed_crash *crash, const struct core_summary *summary)
{
	crash->has_notes = summary->has_notes;
	crash->system_call = summary->system_call;
	if (crash->head_status == HEAD_UNREADABLE)
		crash->head_status = summary->head_status;
}

/* The storer makes the record, and gives the plan that the store has room for. */
static const struct storer_reply *hand_crash_over(struct capture *capture, const struct plan *plan)
{
	const struct facts *facts = &capture->facts;
	struct handed_crash *crash = &capture->crash;
	start_storer(capture);
	crash->situation = plan->situation;
	if (plan->keep == KEEP_FULL)
		count_touched_bytes(capture, &crash->situation);
	crash->situation.is_in_no_hurry = early_has_room_to_spare(&capture->early);
	crash->keep = facts->settings.keep;
	crash->core_limit = facts->settings.core_limit;
	crash->has_process = facts->process;
	crash->is_held = capture->early.way == EARLY_NOT && !capture->intake->is_whole;
	crash->has_start_entry = capture->crashed.has_start_entry;
	note_headers(crash, &facts->core.summary);

	const struct storer_reply *reply = tell_storer(capture, HAND_CRASH);
	fd_close(&capture->announcement_fd);
	return reply;
}

static struct transfer_result run_transfer(struct capture *capture, struct transfer *transfer, bool reads_directly)
{
	struct transfer_result result = stopped(STOP_MEMORY_UNREADABLE, 0, 0);
	if (reads_directly)
		result = transfer_memory(transfer);
	if (reads_directly && (result.stop != STOP_MEMORY_UNREADABLE || capture->early.way != EARLY_NOT))
		return result;

	if (reads_directly)
		text_replace(&capture->facts.description->not_direct,
		             "some of its memory could not be read through /proc");
	if (transfer->method == METHOD_DIRECT)
		transfer->method = METHOD_COPY;
	/* A process whose stream is read may go at any moment. */
	leave_process_files(capture);
	return transfer_stream(transfer, result.good_bytes);
}

/* Headers or notes that were not read as the core came are read from its file, by a new reader. */
static void describe_stored_core(struct capture *capture, int fd, bool is_compressed)
{
	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO(core_facts_free) struct core_facts core = CORE_FACTS_NONE;
	struct record *record = capture->facts.description;
	int r = core_facts_ask(
		&reader, (struct request){ .job = ASK_OPEN_FILE, .file = &fd, .is_compressed = is_compressed }, &core);
	if (core.summary.head_status == HEAD_VALID)
		describe_core(record, &core, &reader);
	if (reader.failure)
		text_replace(&record->reader_error, reader.failure);
	capture->crash.is_unread = capture->crash.head_status == HEAD_UNREADABLE && r == READER_FAILED;
	if (r >= 0)
		note_headers(&capture->crash, &core.summary);
}

/* Frees the memory that was kept, and has the storer end the core's file. */
static void end_core(struct capture *capture, const struct transfer *transfer, struct transfer_result result)
{
	struct early *early = &capture->early;
	result.marked_bytes = early->marked_bytes;
	if (result.stop == STOP_AT_END && early->marked_bytes > 0) {
		result.stop = STOP_MEMORY_UNREADABLE;
		result.error = early->read_error;
		if (early->read_error == -ESTALE)
			result.stop = STOP_FILE_CHANGED;
	}
	if (!early_finish(early))
		result = stopped(STOP_MEMORY_WIPED, 0, 0);

	AUTO_CLOSE int fd = -1;
	struct message_header header = { .kind = HAND_END,
		                         .numbers = { !capture->facts.core.summary.has_all_notes, transfer->method } };
	storer_ask(&capture->storer, header, (struct span){ .bytes = &result, .length = sizeof(result) },
	           transfer->new_headers, -1, &fd);
	if (fd >= 0)
		describe_stored_core(capture, fd, transfer->method == METHOD_COMPRESS);
}

/* parts is NULL unless the stream has to give the stacks. From a core that is whole, the daemon makes them. */
static void send_core(struct capture *capture, const struct plan *plan, struct stream_parts *parts)
{
	struct transfer transfer = { .storer = &capture->storer,
		                     .early = &capture->early,
		                     .method = capture->storer.reply.method };
	if (transfer.method != METHOD_SPLICE)
		transfer.parts = parts;
	struct transfer_result result = run_transfer(capture, &transfer, plan->method == METHOD_DIRECT);
	bool is_read_to_end = result.stop == STOP_AT_END;
	if (is_read_to_end || !transfer.parts)
		let_go(capture);

	struct transfer_result refusal = storer_settle(&capture->storer);
	if (refusal.stop != STOP_NONE)
		result = refusal;
	if (transfer.parts && (!is_read_to_end || refusal.stop != STOP_NONE))
		make_stacks_of_stream(capture, parts);
	end_core(capture, &transfer, result);
	free((void *)transfer.new_headers.bytes);
}

/* NULL where nobody would wonder. */
static const char *explain_hold(const struct capture *capture)
{
	enum release release = capture->facts.settings.release;
	enum hold_reason refusal = capture->crashed.permit.refusal;
	bool was_asked = capture->facts.process && refusal != HOLD_BY_SETTING;
	if (capture->early.way == EARLY_RELEASED || release == RELEASE_HOLD ||
	    (release == RELEASE_AUTO && (!was_asked || refusal == HOLD_TOO_SMALL)))
		return NULL;
	if (was_asked && refusal != HOLD_NONE)
		return hold_reason_text(refusal);
	return hold_reason_text(capture->early.refusal ?: HOLD_NOT_DIRECT);
}

static void describe_hold(const struct capture *capture, bool wanted_core)
{
	struct record *record = capture->facts.description;
	const struct early *early = &capture->early;
	record->hold_usec = intake_release(capture->intake);
	record->released_early = early->way == EARLY_RELEASED;
	record->through_memory = early->way == EARLY_COPIED || early->way == EARLY_STREAM;
	record->oom_unshielded = record->released_early && early->oom_unshielded;
	if (early->oom_kills > 0)
		record->oom_kills = early->oom_kills;
	if (wanted_core)
		record->not_early = text_copy_or_null(explain_hold(capture));
}

static void store_crash(struct capture *capture, const struct plan *plan)
{
	const struct facts *facts = &capture->facts;
	AUTO(ranges_free) struct ranges wanted = { 0 };
	struct stream_parts stream_parts, *parts = NULL;
	if (plan->keep != KEEP_RECORD && capture->stacks_fd < 0 && facts->core.summary.has_all_notes &&
	    !capture->intake->is_whole && plan->method != METHOD_DIRECT) {
		parts = &stream_parts;
		stream_parts_open(parts, capture->reader);
	}

	/* Without a core to wait for, the process goes before the storer is asked. */
	if (plan->keep == KEEP_STACKS && parts) {
		leave_process_files(capture);
		make_stacks_of_stream(capture, parts);
	}
	if (plan->keep != KEEP_FULL)
		let_go(capture);

	const struct storer_reply *reply = hand_crash_over(capture, plan);
	bool wants_core = plan->keep == KEEP_FULL && reply->keep == KEEP_FULL;
	if (wants_core) {
		send_core(capture, plan, parts);
	} else if (plan->keep == KEEP_FULL && reply->keep == KEEP_STACKS && parts) {
		leave_process_files(capture);
		make_stacks_of_stream(capture, parts);
	}
	if (parts)
		wanted = parts->wanted;
	let_go(capture);
	if (!wants_core)
		early_finish(&capture->early);
	describe_hold(capture, wants_core);
	if (reply->error == 0)
		tell_storer(capture, HAND_FINISH);
}

static void log_failure_to_store(const struct capture *capture)
{
	const struct storer_reply *reply = &capture->storer.reply;
	if (!reply->has_record) {
		entry_lost(capture->facts.description, reply->text);
		return;
	}
	log_line(LOG_ERR, "The record of %s could not be finished, and is left to corecatchd: %s.", reply->id,
	         reply->text);
	if (capture->storer.has_failed)
		return;
	AUTO_FREE char *reason = text_format("The capture could not be finished, because %s.", reply->text);
	capture_note_failure(capture->facts.description->received_usec, reason);
}

int capture_crash(const struct config *config, const struct arguments *arguments, struct intake *intake,
                  struct reader *reader, char **ret_text)
{
	AUTO(capture_close)
	struct capture capture = {
		.arguments = arguments,
		.intake = intake,
		.reader = reader,
		.early = EARLY_NONE,
		.storer = STORER_NONE,
		.announcement_fd = capture_announce(&config->settings),
		.crash = { .head_status = HEAD_UNREADABLE, .stacks_error = -ENODATA },
		.stacks_fd = -1,
	};
	struct facts *facts = &capture.facts;
	capture.storer.config = config;
	capture.storer.intake = intake;
	intake->watchdog.listener_pid = arguments->listener_pid;

	/* MaxHold may be another in the crash's rule. */
	struct settings first_limits = config->settings;
	first_limits.max_hold_usec = UNLIMITED;
	limit_hold(intake, reader, &first_limits);
	identify_process(&capture.crashed, config, arguments, intake, reader);
	start_storer_if_awaited(&capture);
	if (capture.crashed.is_small)
		take_small_core(&capture);

	facts_gather(facts, config, arguments, &capture.crashed, intake, reader);
	if (!intake->is_whole)
		limit_hold(intake, reader, &facts->settings);
	if (!facts->process)
		process_files_close(&capture.crashed.files);
	if (plan_most_kept(&facts->settings, facts->limits) != KEEP_RECORD)
		make_stacks_first(&capture);

	const struct order *order = arguments->order;
	if (order && order->has_seen && order->has_seen(order->context, capture.stack_key))
		return -EALREADY;

	struct plan plan = make_plan(&capture);
	capture.early.process = facts->memory;
	capture.early.core = &facts->core;
	capture.early.intake = intake;
	capture.early.permit = &capture.crashed.permit;
	take_and_let_go(&capture, &plan);
	store_crash(&capture, &plan);

	const struct storer_reply *reply = &capture.storer.reply;
	if (capture.took_burst && !reply->has_core)
		burst_give_back(facts->description, &facts->settings, capture.stack_key);
	if (!arguments->order)
		config_log_problems(config);
	if (!arguments->order && reply->error < 0)
		log_failure_to_store(&capture);
	*ret_text = text_copy(reply->id);
	if (reply->error < 0)
		text_replace(ret_text, reply->text);
	return reply->error;
}

/* The crash of "corecatch register --verify" leaves no trace. cli/verify.c is its other side. */
static bool is_trial(const struct arguments *arguments, const struct intake *intake)
{
	if (arguments->uid != 0 || known_or(arguments->signal, TRIAL_SIGNAL) != TRIAL_SIGNAL || !intake->can_hold)
		return false;
	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", arguments->pid);
	AUTO_FREE char *name = read_line_at(AT_FDCWD, path);
	return streq(name, TRIAL_COMM);
}

static bool answer_trial(const struct config *config, struct intake *intake)
{
	AUTO(storer_close) struct storer storer = STORER_NONE;
	storer.config = config;
	storer.intake = intake;
	storer_start(&storer, (struct handed_setup){ .is_trial = true }, NULL, &(struct text_list){ 0 });
	const struct storer_reply *reply = storer_ask(&storer, (struct message_header){ .kind = HAND_FINISH },
	                                              (struct span){ 0 }, (struct span){ 0 }, -1, NULL);
	intake_release(intake);
	if (reply->error < 0)
		log_line(LOG_ERR, "The handler cannot write to its store: %s.", reply->text);
	return reply->error == 0;
}

bool capture_run(const struct config *config, const struct arguments *arguments, struct intake *intake)
{
	if (is_trial(arguments, intake))
		return answer_trial(config, intake);
	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO_FREE char *text = NULL;
	return capture_crash(config, arguments, intake, &reader, &text) >= 0;
}
