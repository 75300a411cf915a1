/* The recent departures, as a table in one file of the store. If that cannot be used, the room is only watched. */
#include "handler/release/departures.h"

#include "base/clock.h"
#include "base/io.h"
#include "store/lock.h"

/* Kubernetes waits up to five minutes before a restart, and the successor then needs time to fill its memory. */
#define AWAITED_USEC (10 * MINUTE)
#define MAX_DEPARTURES 512
#define TABLE_LOCK_TIMEOUT_USEC (10 * MSEC)

struct departure {
	uint64_t limit_id, time_usec, used_bytes, freed_bytes;
};

/* A place that has never been written is zeros. */
struct table {
	struct departure places[MAX_DEPARTURES];
};

/* One from the future is from before the clock was set back. */
static uint64_t age_usec(const struct departure *departure, uint64_t now_usec)
{
	if (departure->time_usec > now_usec + MINUTE)
		return UNLIMITED;
	return sub_or_zero(now_usec, departure->time_usec);
}

/* The first place that is free, or else the oldest. */
static size_t choose_place(const struct table *table, uint64_t now_usec)
{
	size_t oldest = 0;
	for (size_t i = 0; i < MAX_DEPARTURES; i++) {
		if (age_usec(&table->places[i], now_usec) >= AWAITED_USEC)
			return i;
		if (table->places[i].time_usec < table->places[oldest].time_usec)
			oldest = i;
	}
	return oldest;
}

void departures_add(const struct store *store, uint64_t limit_id, uint64_t used_bytes, uint64_t freed_bytes)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_take(&lock, store, LOCK_ROOM, "", TABLE_LOCK_TIMEOUT_USEC);
	AUTO_CLOSE int fd = open_regular(store->root_fd, DEPARTURES_FILE, O_RDWR | O_CREAT);
	struct table table = { 0 };
	if (fd < 0 || pread_full(fd, &table, sizeof(table), 0) < 0)
		return;

	struct departure departure = {
		.limit_id = limit_id,
		.time_usec = clock_realtime(),
		.used_bytes = used_bytes,
		.freed_bytes = freed_bytes,
	};
	pwrite_all(fd, &departure, sizeof(departure), choose_place(&table, departure.time_usec) * sizeof(departure));
}

uint64_t departures_awaited_bytes(const struct store *store, uint64_t limit_id, uint64_t used_bytes)
{
	AUTO_CLOSE int fd = open_regular(store->root_fd, DEPARTURES_FILE, O_RDONLY);
	struct table table = { 0 };
	if (fd < 0 || pread_full(fd, &table, sizeof(table), 0) < 0)
		return 0;

	uint64_t now_usec = clock_realtime(), most_used_bytes = 0, freed_bytes = 0;
	FOREACH(departure, table.places) {
		if (departure->limit_id != limit_id || age_usec(departure, now_usec) >= AWAITED_USEC)
			continue;
		most_used_bytes = MAX(most_used_bytes, departure->used_bytes);
		freed_bytes = add_or_max(freed_bytes, departure->freed_bytes);
	}
	/* What other programs have given back meanwhile is really free. */
	return MIN(sub_or_zero(most_used_bytes, used_bytes), freed_bytes);
}
