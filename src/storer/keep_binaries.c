/* A binary's filesystem may hang at any point, so each is copied by a thread that can be left behind. */
#include "storer/keep_binaries.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"

/* The file's server may be the very process that is held, so a hold waits less. The copy goes on meanwhile. */
#define PATIENCE_IN_HOLD_USEC SEC
#define PATIENCE_USEC (10 * SEC)
#define LOOK_EVERY_USEC (50 * MSEC)

enum copy_state {
	COPY_WAITING,
	COPY_RUNNING,
	COPY_DONE,
	COPY_LEFT_BEHIND, /* its thread keeps this struct and the store handle until the handler exits */
};

struct kept_module {
	struct module *module;
	enum copy_state state;
	struct binary_result result;

	pthread_t thread;
	struct store *store;
	struct original original;
	struct binary_result thread_result;
};

/* The indexes of the modules, with those first that the stacks run through. */
static size_t *rank_modules(const struct keeper *keeper, const struct writer *dump)
{
	AUTO(ranges_free) struct ranges files = { 0 };
	FOREACH_N(module, keeper->modules->items, keeper->modules->count)
		ranges_add(&files, module->memory);

	struct request request = { 0 };
	if (dump->fd >= 0) {
		request.file = &dump->fd;
		request.is_compressed = crash_file_of(keeper->record->id, dump->name) == FILE_COMPRESSED_CORE;
	}
	return files_rank(keeper->facts->reader, request, &files);
}

static bool is_debug_file(const struct kept_module *kept)
{
	return !kept->module->code;
}

static void end_with(struct kept_module *kept, struct binary_result result)
{
	kept->state = COPY_DONE;
	kept->result = result;
	fd_close(&kept->module->fd);
}

static struct kept_module *make_entry(struct keeper *keeper, size_t index, size_t rank)
{
	const struct module_proof *proof = &keeper->facts->module_proofs[index];
	struct kept_module *kept = must(calloc(1, sizeof(*kept)));
	kept->module = &keeper->modules->items[index];
	kept->original.stamp = proof->stamp;
	kept->original.reader = record_reader(keeper->record);
	kept->original.trusts_stamp = kept->module->code->backing != BACKING_REMOTE;

	if (rank >= BINARIES_MAX)
		end_with(kept, (struct binary_result){ .status = BINARY_TOO_MANY });
	else if (proof->error < 0)
		end_with(kept, (struct binary_result){ .status = BINARY_FAILED, .error = proof->error });
	else if (!proof->is_proved)
		end_with(kept, (struct binary_result){ .status = BINARY_CHANGED_WHILE_RUNNING });
	return kept;
}

static void make_queue(struct keeper *keeper, const struct writer *dump)
{
	if (keeper->queue)
		return;
	size_t count = keeper->modules->count;
	AUTO_FREE size_t *order = NULL;
	if (count > BINARIES_MAX)
		order = rank_modules(keeper, dump);

	keeper->queue = must(calloc(count + keeper->debug_files->count + 1, sizeof(struct kept_module *)));
	keeper->by_address = must(calloc(count + 1, sizeof(struct kept_module *)));
	for (size_t rank = 0; rank < count; rank++) {
		size_t index = rank;
		if (order)
			index = order[rank];
		keeper->queue[rank] = make_entry(keeper, index, rank);
		keeper->by_address[index] = keeper->queue[rank];
	}

	FOREACH_N(file, keeper->debug_files->items, keeper->debug_files->count) {
		struct kept_module *kept = keeper->queue[count++] = must(calloc(1, sizeof(*kept)));
		kept->module = file;
		kept->original.reader = record_reader(keeper->record);
		file_stamp_take(file->fd, &kept->original.stamp);
	}
}

static void start_waiting_for(struct original *original)
{
	original->last_read_usec = clock_monotonic();
	original->is_being_read = true;
}

/* It is given the module's O_PATH descriptor as the original's, and closes it. */
static void *copy_module(void *argument)
{
	struct kept_module *kept = argument;
	AUTO_CLOSE int path_fd = kept->original.fd, fd = reopen(path_fd, O_RDONLY | O_NONBLOCK);
	kept->original.fd = fd;
	kept->original.is_being_read = false;
	kept->thread_result = (struct binary_result){ .status = BINARY_FAILED, .error = fd };
	if (fd >= 0)
		kept->thread_result = binary_copy(kept->store, &kept->original);
	start_waiting_for(&kept->original); /* closing it may ask its server too */
	return NULL;
}

static int open_store(struct keeper *keeper)
{
	if (keeper->store)
		return 0;
	AUTO_FREE struct store *store = must(malloc(sizeof(*store)));
	int r = store_open(store, &keeper->facts->settings, STORE_WRITE);
	if (r >= 0)
		keeper->store = TAKE(store, NULL);
	return r;
}

static void start_copy(struct keeper *keeper, struct kept_module *kept)
{
	assert(kept->state == COPY_WAITING);
	int r = open_store(keeper);
	kept->store = keeper->store;
	kept->original.fd = kept->module->fd;
	start_waiting_for(&kept->original);
	if (r >= 0)
		r = thread_start(&kept->thread, copy_module, kept);
	if (r < 0) {
		end_with(kept, (struct binary_result){ .status = BINARY_FAILED, .error = r });
		return;
	}
	kept->module->fd = -1;
	kept->state = COPY_RUNNING;
}

static uint64_t idle_usec(const struct kept_module *kept)
{
	uint64_t last_usec = kept->original.last_read_usec;
	return clock_monotonic() - last_usec;
}

static bool has_ended(struct kept_module *kept)
{
	if (kept->state == COPY_RUNNING && thread_join_within(kept->thread, LOOK_EVERY_USEC))
		end_with(kept, kept->thread_result);
	return kept->state != COPY_RUNNING;
}

static bool is_same_file(const struct statx *a, const struct statx *b)
{
	return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major && a->stx_dev_minor == b->stx_dev_minor;
}

/* A service may see the root filesystem through a mount of its own. The file is then opened anew through ours. */
static bool move_to_root_mount(struct module *module, const struct statx *root)
{
	struct statx file, found;
	if (statx(module->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &file) < 0)
		return false;
	if ((file.stx_mask & STATX_MNT_ID) && file.stx_mnt_id == root->stx_mnt_id)
		return true;

	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int fd = syscall(SYS_openat2, AT_FDCWD, module->path, &how, sizeof(how));
	if (statx(fd, "", AT_EMPTY_PATH, STATX_INO, &found) < 0 || !is_same_file(&file, &found))
		return false;
	SWAP(module->fd, fd);
	return true;
}

void keeper_keep_during_hold(struct keeper *keeper, struct intake *intake, const struct writer *dump)
{
	struct statx root = { 0 };
	statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root);
	uint64_t entry = keeper->facts->core.summary.entry_address;
	make_queue(keeper, dump);

	for (struct kept_module **next = keeper->queue; *next && !is_debug_file(*next) && intake_is_held(intake);
	     next++) {
		struct kept_module *kept = *next;
		bool may_be_overwritten = !keeper->facts->is_service && range_has(kept->module->memory, entry);
		if (kept->state == COPY_RUNNING)
			return; /* an earlier call has given up waiting for it */
		if (kept->state != COPY_WAITING || (!may_be_overwritten && move_to_root_mount(kept->module, &root)))
			continue;

		start_copy(keeper, kept);
		while (!has_ended(kept)) {
			intake_note_progress(intake);
			if (idle_usec(kept) > PATIENCE_IN_HOLD_USEC)
				return;
		}
		intake_note_progress(intake);
	}
}

/* The other binaries of that filesystem would only hang as well. */
static void leave_behind(struct keeper *keeper, struct kept_module *stuck)
{
	stuck->state = COPY_LEFT_BEHIND;
	stuck->result.status = BINARY_NO_ANSWER;
	keeper->store = NULL;
	for (struct kept_module **next = keeper->queue; *next; next++)
		if ((*next)->state == COPY_WAITING &&
		    (is_debug_file(*next) ||
		     (!is_debug_file(stuck) && (*next)->module->code->device == stuck->module->code->device)))
			end_with(*next, stuck->result);
}

static void await_copy(struct keeper *keeper, struct kept_module *kept)
{
	while (!has_ended(kept))
		if (kept->original.is_being_read && idle_usec(kept) > PATIENCE_USEC)
			leave_behind(keeper, kept);
}

void keeper_finish(struct keeper *keeper, const struct writer *dump)
{
	make_queue(keeper, dump);
	/* One may still be under way from the hold, and a store handle serves one copy at a time. */
	for (struct kept_module **next = keeper->queue; *next; next++)
		await_copy(keeper, *next);
	for (struct kept_module **next = keeper->queue; *next; next++) {
		if ((*next)->state == COPY_WAITING)
			start_copy(keeper, *next);
		await_copy(keeper, *next);
	}

	FOREACH_N(entry, keeper->by_address, keeper->modules->count) {
		struct kept_module *kept = *entry;
		binary_settle(kept->store, &kept->original, &kept->result);
		binary_add_to_record(keeper->record, kept->module->path, kept->module->memory, &kept->result);
	}
	for (struct kept_module **next = keeper->queue + keeper->modules->count; *next; next++) {
		struct kept_module *kept = *next;
		binary_settle(kept->store, &kept->original, &kept->result);
		if (kept->result.name)
			record_add_debug_file(keeper->record, kept->module->path)->file = TAKE(kept->result.name, NULL);
	}
}

void keeper_close(struct keeper *keeper)
{
	for (struct kept_module **next = keeper->queue; next && *next; next++)
		await_copy(keeper, *next);
	for (struct kept_module **next = keeper->queue; next && *next; next++) {
		free((*next)->result.name);
		if ((*next)->state != COPY_LEFT_BEHIND)
			free(*next);
	}
	if (keeper->store)
		store_close(keeper->store);
	free(keeper->store);
	free(keeper->queue);
	free(keeper->by_address);
	*keeper = (struct keeper){ 0 };
}
