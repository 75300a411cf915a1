/* All the records of a store. */
#include "store/catalog.h"

#include "base/io.h"
#include "base/thread.h"

struct scan {
	const struct store *store;
	struct catalog_visit *visit;
	pthread_mutex_t mutex;
	DIR *dir;
	int error;
};

char *catalog_id_of(const char *name)
{
	AUTO(crash_name_free) struct crash_name parsed = crash_name_parse(name);
	if (parsed.file != FILE_RECORD || parsed.is_partial)
		return NULL;
	return TAKE(parsed.id, NULL);
}

static char *next_id(struct scan *scan)
{
	char *id = NULL;
	for (const char *name; !id && (name = dir_next(scan->dir));)
		id = catalog_id_of(name);
	if (!id && errno)
		scan->error = last_error();
	return id;
}

static void deliver(struct scan *scan, const char *id, int error, struct record **record)
{
	struct catalog_visit *visit = scan->visit;
	if (error >= 0) {
		visit->callback(record, visit->context);
	} else if (error == -EACCES) {
		visit->misses.hidden++;
	} else if (error != -ENOENT) {
		visit->misses.unreadable++;
		if (!visit->quiet)
			record_log_failure(scan->store, id, error);
	}
}

static void *scan_records(void *argument)
{
	struct scan *scan = argument;

	pthread_mutex_lock(&scan->mutex);
	for (char *id; (id = next_id(scan)); free(id)) {
		pthread_mutex_unlock(&scan->mutex);
		AUTO_RECORD struct record *record = NULL;
		int r = record_load(scan->store, id, scan->visit->part, &record);
		pthread_mutex_lock(&scan->mutex);
		deliver(scan, id, r, &record);
	}
	pthread_mutex_unlock(&scan->mutex);
	return NULL;
}

int catalog_each(const struct store *store, struct catalog_visit *visit)
{
	AUTO_DIR DIR *dir = dir_open(store->crashes_fd, ".");
	if (!dir)
		return last_error();

	struct scan scan = { .store = store, .visit = visit, .mutex = PTHREAD_MUTEX_INITIALIZER, .dir = dir };
	threads_run(visit->threads, scan_records, &scan);
	return scan.error;
}
