/*
 * A first record comes before any other file, and the stacks before the core. At the end the files are made durable,
 * the core is named, the binaries are kept, and last, the record is finished.
 */
#include "storer/storing.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "crash/cause.h"
#include "crash/entry.h"
#include "crash/plan.h"
#include "crash/rules.h"
#include "store/files.h"
#include "store/records.h"
#include "store/retention/evict.h"
#include "store/space.h"

/* A capture keeps memory while it compresses. On text, level 1 is hardly faster and a sixth larger. */
#define COMPRESSION_LEVEL 2
/* From this size on a core goes past the page cache, where it would only push out what others need. */
#define MIN_UNCACHED_BYTES (16 * MIB)

/* Filesystems show freed space a moment later. */
#define FREEING_TIMEOUT_USEC (500 * MSEC)
/* ZFS takes some transaction groups for it. */
#define SLOW_FREEING_TIMEOUT_USEC (20 * SEC)
/* Captures at the same time choose the same files to evict, and then share what that frees. So each evicts more. */
#define HEADROOM_FOR_OTHERS_BYTES (64 * MIB)
#define MAX_EVICTIONS 4

static struct plan reserve_without_evicting(struct situation situation, struct store *store)
{
	/* First as if there were room. Each refusal tells how much there is, and another method may need less. */
	situation.room_bytes = UNLIMITED;
	for (;;) {
		struct plan plan = plan_make(situation);
		struct space space = { 0 };
		/* If the claim cannot be made for an error, the capture goes on: each chunk still checks the floor. */
		if (plan.shortfall != SHORTFALL_NONE || space_claim(store, plan.needed_bytes, &space) != WRITE_AT_FLOOR)
			return plan;
		if (situation.room_bytes == 0)
			return plan;
		situation.is_under_quota = space.is_under_quota;
		situation.room_bytes = MIN(space.room_bytes, situation.room_bytes - 1);
	}
}

static bool evict_for(const struct plan *plan, struct store *store, const struct room_request *request)
{
	uint64_t short_bytes = with_extent_maps(plan->needed_bytes) - plan->situation.room_bytes + 256 * KIB;
	struct space space = { 0 };
	if (space_measure(store, &space) >= 0) /* it may be below the floor */
		short_bytes += sub_or_zero(space.floor_bytes + space.claimed_bytes + MIB, space.free_bytes);
	return make_room_for_bytes(request, short_bytes, MIN(space.claimed_bytes, HEADROOM_FOR_OTHERS_BYTES));
}

static struct plan wait_for_room(struct situation situation, struct store *store, bool *ret_was_contested)
{
	space_catch_up(store);
	uint64_t deadline_usec = clock_deadline(FREEING_TIMEOUT_USEC);
	if (store->lag_usec > 0)
		deadline_usec = clock_deadline(SLOW_FREEING_TIMEOUT_USEC);
	for (;;) {
		struct plan plan = reserve_without_evicting(situation, store);
		if (plan.shortfall == SHORTFALL_NONE || clock_monotonic() >= deadline_usec)
			return plan;
		if (space_is_contested(store))
			*ret_was_contested = true;
		clock_sleep(10 * MSEC);
	}
}

/* Makes the plan, and claims the room for it. A core that does not fit steps down: evict, compress, stacks only. */
static struct plan reserve_room(struct situation situation, struct store *store, const struct room_request *request)
{
	struct plan plan = reserve_without_evicting(situation, store);
	/* A snapshot can be taken again, and a crash's core cannot. */
	if (plan.situation.is_snapshot)
		return plan;

	/*
	 * Deleted files may free no space, as when a debugger has them open or the filesystem's own snapshot keeps
	 * them. Evicting more would then delete more in vain. So it is repeated only if another capture took the room.
	 */
	bool was_contested = true;
	for (int i = 0; i < MAX_EVICTIONS && plan.shortfall == SHORTFALL_NO_ROOM && was_contested; i++) {
		if (!evict_for(&plan, store, request))
			break;
		was_contested = false;
		plan = wait_for_room(plan.situation, store, &was_contested);
	}
	return plan;
}

/* The record that the handler has sent takes the place of any earlier one, but keeps its ID. */
static int take_crash(struct storing *storing, const struct message *message)
{
	size_t length = message->header.length;
	if (length <= sizeof(storing->crash))
		return -EPROTO;
	memcpy(&storing->crash, message->bytes, sizeof(storing->crash));
	AUTO(text_list_free)
	struct text_list texts = texts_split((struct span){ .bytes = message->bytes + sizeof(storing->crash),
	                                                    .length = length - sizeof(storing->crash) });

	AUTO_RECORD struct record *record = NULL;
	int r = record_parse(texts.items[0], strlen(texts.items[0]), NULL, RECORD_WHOLE, &record);
	if (r < 0)
		return r;
	if (storing->record)
		text_replace(&record->id, storing->record->id);
	if (storing->crash.has_notes)
		cause_set_from_notes(record, storing->crash.system_call);
	SWAP(storing->record, record);
	if (texts.count > 1)
		text_replace(&storing->error_report, texts.items[1]);
	return 0;
}

static struct stacks_result judge_stacks(int result)
{
	if (result == 0)
		return (struct stacks_result){ .status = STACKS_KEPT };
	if (result == WRITE_AT_FLOOR)
		return (struct stacks_result){ .status = STACKS_AT_FLOOR };
	if (result == WRITE_AT_MAX_SIZE)
		return (struct stacks_result){ .status = STACKS_AT_MAX_SIZE };
	return (struct stacks_result){ .status = STACKS_WRITE_FAILED, .error = result };
}

static void store_stacks(struct storing *storing, int fd)
{
	int error = storing->crash.stacks_error;
	if (error < 0 && error != -ENODATA && error != READER_FAILED)
		storing->result.stacks = judge_stacks(error);
	if (fd < 0 || storing->plan.keep == KEEP_RECORD)
		return;

	int r = crash_write_stacks(&storing->stacks, &storing->store, storing->record, fd, storing->plan.max_bytes,
	                           storing->settings.compress);
	if (r == 0)
		r = writer_publish(&storing->stacks);
	if (r != 0)
		writer_close(&storing->stacks);
	storing->result.stacks = judge_stacks(r);
}

static void open_core(struct storing *storing)
{
	const struct plan *plan = &storing->plan;
	struct writer_options options = {
		.allowed_user = record_allowed_user(storing->record),
		.chunk_bytes = storing->settings.chunk_bytes,
		.max_bytes = plan->max_bytes,
		.dense = plan->method == METHOD_SPLICE || plan->method == METHOD_COMPRESS,
	};
	enum crash_file kind = FILE_COMPRESSED_CORE;
	if (plan->method != METHOD_COMPRESS) {
		kind = FILE_CORE;
		options.size_bytes = known_or(plan->situation.core_bytes, 0);
		options.bypasses_cache = plan->needed_bytes >= MIN(MIN_UNCACHED_BYTES, storing->store.max_dirty_bytes);
		options.is_in_a_hurry = storing->crash.is_held && plan->needed_bytes < storing->store.max_dirty_bytes;
	}

	AUTO_FREE char *name = crash_file_name(storing->record->id, kind);
	int r = writer_open(&storing->core, &storing->store, storing->store.crashes_fd, name, options);
	if (r < 0)
		storing->reply.failure = stopped_by_write(r, 0);

	/* A successor that is starting gets half of the CPUs. */
	unsigned threads = threads_available(COMPRESSOR_MAX_THREADS);
	if (plan->situation.is_in_no_hurry)
		threads = threads_available(2 * COMPRESSOR_MAX_THREADS) / 2;
	if (plan->method == METHOD_COMPRESS)
		compressor_open(&storing->compressor, writer_sink(&storing->core), COMPRESSION_LEVEL, threads);
}

static struct situation complete_situation(struct storing *storing)
{
	storing->settings = rule_settings(&storing->config, storing->record);
	storing->settings.keep = storing->crash.keep;
	storing->settings.core_limit = storing->crash.core_limit;

	struct space space = { .room_inodes = UNLIMITED };
	space_measure(&storing->store, &space);
	struct situation situation = storing->crash.situation;
	const struct section *rule = rule_find(&storing->config, storing->record);
	situation.settings = &storing->settings;
	situation.rule = NULL;
	if (rule)
		situation.rule = rule->name;
	situation.filesystem_bytes = space.total_bytes;
	situation.lacks_inodes = space.room_inodes == 0;
	return situation;
}

int storing_begin(struct storing *storing, const struct message *message)
{
	struct store *store = &storing->store;
	int r = take_crash(storing, message);
	if (r >= 0)
		r = record_take_id(store, storing->record, &storing->busy);
	if (r < 0)
		return r;
	snprintf(storing->reply.id, sizeof(storing->reply.id), "%s", storing->record->id);

	struct room_request room = {
		.store = store, .config = &storing->config, .record = storing->record, .notes = &storing->evicted
	};
	make_room_for_files(&room);
	struct situation situation = complete_situation(storing);
	storing->plan = plan_make(situation);
	/* By this record a command knows to wait. A failure here may pass, and the last write decides. */
	storing->reply.has_record = record_save(store, storing->record, SAVE_QUICKLY) >= 0;
	if (storing->plan.keep != KEEP_RECORD && !storing->crash.has_start_entry && !storing->setup.is_ordered)
		entry_started(storing->record);

	store_stacks(storing, message->fds[0]);
	if (storing->plan.keep == KEEP_FULL)
		storing->plan = reserve_room(situation, store, &room);
	if (storing->plan.keep == KEEP_FULL)
		open_core(storing);
	storing->reply.keep = storing->plan.keep;
	storing->reply.method = storing->plan.method;
	return 0;
}

static int compress_range(struct storing *storing, int pipe_fd, struct range range)
{
	char buffer[64 * KIB];
	while (range_bytes(range) > 0) {
		ssize_t n = TEMP_FAILURE_RETRY(read(pipe_fd, buffer, MIN(sizeof(buffer), range_bytes(range))));
		if (n <= 0)
			return last_error();
		int r = sink_write(compressor_sink(&storing->compressor), buffer, n, range.start);
		if (r != 0)
			return r;
		range.start += n;
	}
	return 0;
}

int storing_take_piece(struct storing *storing, const struct message *message)
{
	struct transfer_result *failure = &storing->reply.failure;
	const struct range *ranges = (const struct range *)message->bytes;
	size_t count = message->header.length / sizeof(struct range);
	for (size_t i = 0; i < count && failure->stop == STOP_NONE; i++) {
		struct range left = ranges[i];
		int r;
		if (storing->plan.method == METHOD_COMPRESS) {
			r = compress_range(storing, message->fds[0], left);
			left.start = 0; /* without a frame that was not written, the file is none */
		} else {
			uint64_t data_end = left.end;
			if (i + 1 == count)
				data_end = message->header.numbers[0];
			r = writer_splice(&storing->core, message->fds[0], &left, data_end);
		}
		if (r != 0)
			*failure = stopped_by_write(r, left.start);
	}
	return 0;
}

/* Gives what a write gives. An input that was cut still makes a valid compressed file of what came. */
static int complete_core(struct storing *storing, struct span new_headers)
{
	struct transfer_result *core = &storing->result.core;
	int r = pwrite_all(storing->core.fd, new_headers.bytes, new_headers.length, 0);
	if (r == 0 && storing->plan.method == METHOD_COMPRESS) {
		r = compressor_finish(&storing->compressor, core->good_bytes);
		core->file_bytes = storing->compressor.compressed_bytes;
	}
	if (r == 0)
		r = writer_end(&storing->core, core->file_bytes);
	if (r != 0)
		return r;
	return writer_sync(&storing->core);
}

static bool has_core(const struct storing *storing)
{
	return core_is_worth_keeping(&storing->plan, &storing->result.core);
}

int storing_end_core(struct storing *storing, const struct message *message, int *ret_fd)
{
	struct transfer_result *core = &storing->result.core;
	if (message->header.length < sizeof(*core))
		return -EPROTO;
	memcpy(core, message->bytes, sizeof(*core));
	if (message->header.numbers[1] == METHOD_COPY ||
	    (storing->plan.method == METHOD_SPLICE && storing->core.splice_is_refused))
		storing->plan.method = METHOD_COPY;

	/* Before any core has its name: a power loss must not leave one beside an empty record. */
	record_sync(&storing->store, storing->record->id);
	if (has_core(storing)) {
		struct span new_headers = { .bytes = message->bytes + sizeof(*core),
			                    .length = message->header.length - sizeof(*core) };
		int r = complete_core(storing, new_headers);
		if (r != 0)
			*core = stopped_by_write(r, 0);
	}
	compressor_close(&storing->compressor);
	if (!has_core(storing))
		writer_close(&storing->core);
	else if (message->header.numbers[0])
		*ret_fd = open_regular(storing->store.crashes_fd, storing->core.partial_name, O_RDONLY);
	return 0;
}

static void sync_stacks(struct storing *storing)
{
	if (storing->result.stacks.status != STACKS_KEPT)
		return;
	int r = writer_sync(&storing->stacks);
	storing->result.stacks = judge_stacks(r);
	if (r < 0)
		unlinkat(storing->store.crashes_fd, storing->stacks.name, 0);
	else
		storing->record->stacks = text_copy(storing->stacks.name);
}

static void publish_core(struct storing *storing)
{
	/* Should the storer die, the daemon must not take such a core for a complete one by its size. */
	struct record *record = storing->record;
	struct transfer_result *core = &storing->result.core;
	int r = 0;
	if (core->missing_bytes + core->marked_bytes > 0) {
		record->missing_bytes = core->missing_bytes + core->marked_bytes;
		r = record_save(&storing->store, record, SAVE_DURABLY);
	}
	if (r >= 0)
		r = writer_publish(&storing->core);
	if (r < 0) {
		writer_close(&storing->core);
		*core = stopped_by_write(r, 0);
		return;
	}
	record->core = text_copy(storing->core.name);
	record->method = text_copy(method_names[storing->plan.method]);
	record->disk_bytes = file_disk_bytes(storing->core.fd, "");
}

static int save_record(struct storing *storing)
{
	struct record *record = storing->record;
	storing->result.head_status = storing->crash.head_status;
	storing->result.is_unread = storing->crash.is_unread;
	storing->result.core_bytes = record->core_bytes;
	AUTO_FREE char *reason = NULL;
	enum outcome outcome = outcome_judge(&storing->plan, &storing->result, &reason);
	assert((outcome == OUTCOME_COMPLETE) == (reason == NULL));
	record_set_outcome(record, outcome, reason);
	record->uncounted = true;
	int r = record_save(&storing->store, record, SAVE_DURABLY);

	/* With a first record on disk, the daemon recovers the rest. Without any, the files would be orphans. */
	if (r < 0 && !storing->reply.has_record)
		for (enum crash_file file = FILE_CORE; file < FILE_RECORD; file++)
			crash_file_remove(&storing->store, record->id, file);
	if (r < 0)
		return r;

	storing->reply.has_core = crash_core(record);
	AUTO_RECORD struct record *shown = crash_with_paths(&storing->store, record);
	if (!storing->setup.is_ordered)
		entry_outcome(shown);
	return 0;
}

int storing_finish(struct storing *storing, const struct message *message)
{
	if (message) {
		int r = take_crash(storing, message);
		if (r < 0)
			return r;
		if (message->fds[0] >= 0)
			space_catch_up(&storing->store); /* a core that was dropped has left room for them */
		if (storing->result.stacks.status == STACKS_UNREADABLE)
			store_stacks(storing, message->fds[0]);
	} else if (storing->result.core.stop == STOP_NONE && storing->plan.keep == KEEP_FULL) {
		writer_close(&storing->core);
		storing->result.core = stopped(STOP_HANDLER_DIED, 0, 0);
	}

	sync_stacks(storing);
	bool has_data = has_core(storing) || storing->result.stacks.status == STACKS_KEPT;
	if (has_data && storing->error_report)
		crash_keep_error_report(&storing->store, storing->record, storing->error_report);
	if (has_core(storing))
		publish_core(storing);
	if (has_data && storing->crash.has_process)
		keepers_finish(&storing->keepers, storing->record);
	return save_record(storing);
}

void storing_clear_up(struct storing *storing)
{
	writer_close(&storing->core);
	lock_release(&storing->busy);
	keepers_close(&storing->keepers);
	evictions_write_notes(&storing->store, &storing->evicted);
	space_hand_over(&storing->store);
}
