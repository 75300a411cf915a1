/* All the records of a store: first those that the index has, and then the rest from their files. */
#include "store/catalog.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/map.h"
#include "base/thread.h"
#include "store/index.h"
#include "store/writer.h"

/* The index is written anew once it lacks so many records, and a twentieth of all. */
#define MIN_UNINDEXED_RECORDS 256
#define UNINDEXED_SHARE 20

struct scan {
	const struct store *store;
	struct catalog_visit *visit;
	pthread_mutex_t mutex;
	int index_fd;
	struct map *indexed; /* by ID: what the index has given */
	DIR *dir;
	int error;
};

char *catalog_id_of(const char *name)
{
	if (!is_record_name(name))
		return NULL;
	return crash_name_parse(name).id;
}

static void deliver_indexed(struct record *record, void *context)
{
	struct scan *scan = context;
	pthread_mutex_lock(&scan->mutex);
	map_add(scan->indexed, record->id);
	scan->visit->callback(record, scan->visit->context);
	pthread_mutex_unlock(&scan->mutex);
}

static void *scan_index(void *argument)
{
	struct scan *scan = argument;

	pthread_mutex_lock(&scan->mutex);
	for (struct index_block block; index_read_block(scan->index_fd, &block);) {
		pthread_mutex_unlock(&scan->mutex);
		index_unpack_block(scan->store, &block, scan->visit->part, deliver_indexed, scan);
		pthread_mutex_lock(&scan->mutex);
	}
	pthread_mutex_unlock(&scan->mutex);
	return NULL;
}

static char *next_id(struct scan *scan)
{
	for (const char *name; (name = dir_next(scan->dir));) {
		AUTO_FREE char *id = catalog_id_of(name);
		if (id && !map_find(scan->indexed, id))
			return TAKE(id, NULL);
	}
	if (errno)
		scan->error = last_error();
	return NULL;
}

static void deliver(struct scan *scan, const char *id, int error, struct record *record)
{
	struct catalog_visit *visit = scan->visit;
	if (error >= 0) {
		visit->unindexed++;
		visit->callback(record, visit->context);
	} else if (error == -EACCES) {
		visit->misses.hidden++;
	} else if (error != -ENOENT) {
		visit->misses.unreadable++;
		if (!visit->quiet)
			record_log_failure(scan->store, id, error);
	}
}

static void *scan_files(void *argument)
{
	struct scan *scan = argument;

	pthread_mutex_lock(&scan->mutex);
	for (char *id; (id = next_id(scan)); free(id)) {
		pthread_mutex_unlock(&scan->mutex);
		AUTO_RECORD struct record *record = NULL;
		int r = record_load(scan->store, id, scan->visit->part, &record);
		pthread_mutex_lock(&scan->mutex);
		deliver(scan, id, r, record);
	}
	pthread_mutex_unlock(&scan->mutex);
	return NULL;
}

static int open_stores_index(const struct store *store)
{
	return open_regular(store->root_fd, INDEX_FILE, O_RDONLY);
}

int catalog_each(const struct store *store, struct catalog_visit *visit)
{
	AUTO_DIR DIR *dir = dir_open(store->crashes_fd, ".");
	if (!dir)
		return last_error();

	AUTO(map_free) struct map indexed = { 0 };
	AUTO_CLOSE int stores_index_fd = -1;
	if (!visit->index_fd)
		stores_index_fd = open_stores_index(store);
	int index_fd = *(visit->index_fd ?: &stores_index_fd);
	struct scan scan = {
		.store = store,
		.visit = visit,
		.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, /* it is held too briefly to sleep for */
		.index_fd = index_fd,
		.indexed = &indexed,
		.dir = dir,
	};
	if (visit->part != RECORD_WHOLE && index_start_reading(index_fd))
		threads_run(visit->threads, scan_index, &scan);
	visit->indexed = indexed.count;
	threads_run(visit->threads, scan_files, &scan);
	return scan.error;
}

bool catalog_index_is_old(size_t unindexed, size_t all)
{
	return unindexed >= MIN_UNINDEXED_RECORDS && unindexed >= all / UNINDEXED_SHARE;
}

struct indexing {
	struct index_draft draft;
	uint64_t start_usec;
};

static void add_to_index(struct record *record, void *context)
{
	struct indexing *indexing = context;
	index_draft_add(&indexing->draft, record, indexing->start_usec);
}

int catalog_make_index(const struct store *store, int old_fd, struct sink sink)
{
	struct indexing indexing = { .start_usec = clock_realtime() };
	struct catalog_visit visit = {
		.part = RECORD_SUMMARY,
		.quiet = true,
		.threads = threads_available(4),
		.callback = add_to_index,
		.context = &indexing,
		.index_fd = &old_fd,
	};
	index_draft_open(&indexing.draft, store, sink);
	if (indexing.draft.error == 0)
		catalog_each(store, &visit);
	return index_draft_finish(&indexing.draft);
}

int catalog_write_index(struct store *store)
{
	AUTO(lock_release) struct lock lock = { 0 };
	int r = lock_take(&lock, store, LOCK_INDEX, "", 0);
	if (r < 0)
		return r;

	AUTO(writer_close) struct writer writer = WRITER_NONE;
	struct writer_options options = {
		.allowed_user = NO_USER, .chunk_bytes = 256 * KIB, .max_bytes = UNLIMITED, .dense = true
	};
	r = writer_open(&writer, store, store->root_fd, INDEX_FILE, options);
	/* ReaderGroup may not read the crashes from before it was set, so it may not read this. */
	if (r == 0 && fchmod(writer.fd, 0600) < 0)
		r = last_error();

	/* It is not synced: after a power loss, the checksums tell what is left of it. */
	AUTO_CLOSE int old_fd = open_stores_index(store);
	if (r == 0)
		r = catalog_make_index(store, old_fd, writer_sink(&writer));
	if (r == 0)
		r = writer_end(&writer, writer.written_bytes);
	if (r == 0)
		r = writer_publish(&writer);
	return r;
}
