/* All the records of a store. */
#include "store/catalog.h"

#include "base/child.h"
#include "base/io.h"
#include "base/text.h"

struct scan {
	const struct store *store;
	struct catalog_visit *visit;
	pthread_mutex_t mutex;
	DIR *dir;
	int error;
};

char *catalog_id_of(const char *name)
{
	return text_ends_with(name, ".json") ? must(strndup(name, strlen(name) - strlen(".json"))) : NULL;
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

static void deliver(struct scan *scan, const char *id, int error, json_t *record)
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
		AUTO_JSON json_t *record = NULL;
		int r = record_load(scan->store, id, scan->visit->part, &record);
		pthread_mutex_lock(&scan->mutex);
		deliver(scan, id, r, record);
	}
	pthread_mutex_unlock(&scan->mutex);
	return NULL;
}

int catalog_each(const struct store *store, struct catalog_visit *visit)
{
	AUTO_DIR DIR *dir = dir_open(store->crashes_fd, ".");
	if (!dir)
		return last_error();

	struct scan scan = { store, visit, PTHREAD_MUTEX_INITIALIZER, dir, 0 };
	threads_run(visit->threads, scan_records, &scan);
	return scan.error;
}

int catalog_compare(const json_t *a, const json_t *b)
{
	int order = strcmp(object_text(a, "time"), object_text(b, "time"));
	if (order == 0)
		order = compare_u64(object_number(a, "received_usec", 0), object_number(b, "received_usec", 0));
	return order ?: strcmp(record_id(a), record_id(b));
}
