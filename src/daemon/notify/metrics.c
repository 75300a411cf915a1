/* The metrics, in Prometheus's text format. */
#include "daemon/notify/metrics.h"

#include "base/io.h"
#include "base/log.h"
#include "daemon/oom/kills.h"
#include "store/counters.h"
#include "store/space.h"

struct census {
	uint64_t records, bytes, hooks, uploads, events;
};

static struct census take_census(const struct inventory *inventory)
{
	struct census census = { .records = inventory->crash_count + inventory->unreadable };
	FOREACH_N(crash, inventory->crashes, inventory->crash_count) {
		census.bytes += crash->bytes[PART_CORE] + crash->bytes[PART_STACKS] + crash->bytes[PART_RECORD];
		census.hooks += crash->awaited_hooks;
		census.uploads += crash->awaits_upload;
		census.events += crash->awaits_sentry;
	}
	return census;
}

static uint64_t folder_disk_bytes(const struct store *store, const char *folder)
{
	AUTO_CLOSE int fd = store_open_folder(store, folder);
	AUTO_DIR DIR *dir = dir_open(fd, ".");
	uint64_t bytes = 0;
	for (const char *name; (name = dir_next(dir));)
		bytes += file_disk_bytes(fd, name);
	return bytes;
}

static void put_header(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP corecatch_%s %s\n# TYPE corecatch_%s %s\n", name, help, name, type);
}

static void put_gauge(FILE *out, const char *name, const char *help, uint64_t value)
{
	put_header(out, name, "gauge", help);
	fprintf(out, "corecatch_%s %" PRIu64 "\n", name, value);
}

static void put_label(FILE *out, const char *start, const char *value)
{
	/* Escaped twice over, so that two names never print alike. */
	AUTO_FREE char *distinct = text_escape(value), *printable = text_printable(distinct);
	fprintf(out, "%s=\"", start);
	for (const char *character = printable; *character; character++) {
		if (*character == '"' || *character == '\\')
			fputc('\\', out);
		fputc(*character, out);
	}
	fputc('"', out);
}

/* The labels of a series, but for its service. */
struct series {
	const char *program, *signal_name, *outcome;
};

/* service is NULL for the crashes that were counted without one. */
static void put_series(FILE *out, struct series series, const char *service, uint64_t count)
{
	if (count == 0)
		return;
	fputs("corecatch_crashes_total{", out);
	if (service) {
		put_label(out, "service", service);
		fputc(',', out);
	}
	put_label(out, "program", series.program);
	put_label(out, ",signal", series.signal_name);
	put_label(out, ",outcome", series.outcome);
	fprintf(out, "} %" PRIu64 "\n", count);
}

static void put_services(FILE *out, struct series series, json_t *services, uint64_t total)
{
	const char *service;
	json_t *signals;
	json_object_foreach(services, service, signals) {
		uint64_t count = object_number(json_object_get(signals, series.signal_name), series.outcome, 0);
		put_series(out, series, service, count);
		total = sub_or_zero(total, count);
	}
	put_series(out, series, NULL, total);
}

static void put_crashes(FILE *out, const json_t *counters)
{
	json_t *programs = json_object_get(counters, "crashes"), *services = json_object_get(counters, "services");
	json_t *signals, *outcomes, *count;
	struct series series;

	put_header(out, "crashes_total", "counter",
	           "Crashes, by service, executable, signal and what was kept at the time.");
	json_object_foreach(programs, series.program, signals)
		json_object_foreach(signals, series.signal_name, outcomes)
			json_object_foreach(outcomes, series.outcome, count)
				put_services(out, series, json_object_get(services, series.program),
				             json_integer_value(count));
}

static void put_novelties(FILE *out, json_t *programs)
{
	const char *program, *service, *novelty;
	json_t *services, *novelties, *count;
	put_header(out, "novelty_total", "counter",
	           "Crashes, by whether their bug was new, had come back, or was a repeat.");
	json_object_foreach(programs, program, services)
		json_object_foreach(services, service, novelties)
			json_object_foreach(novelties, novelty, count) {
				put_label(out, "corecatch_novelty_total{service", service);
				put_label(out, ",program", program);
				put_label(out, ",novelty", novelty);
				fprintf(out, "} %lld\n", json_integer_value(count));
			}
}

static void put_oom_kills(FILE *out, json_t *programs, uint64_t unnamed_count)
{
	const char *program, *service;
	json_t *services, *count;
	put_header(out, "oom_kills_total", "counter", "Kills for want of memory, by the kernel or by systemd-oomd.");
	json_object_foreach(programs, program, services)
		json_object_foreach(services, service, count) {
			put_label(out, "corecatch_oom_kills_total{service", service);
			put_label(out, ",program", program);
			fprintf(out, "} %lld\n", json_integer_value(count));
		}
	put_header(out, "oom_kills_unnamed_total", "counter",
	           "Further kills that the kernel counted, but whose line of its log was lost.");
	fprintf(out, "corecatch_oom_kills_unnamed_total %" PRIu64 "\n", unnamed_count);
}

static void put_skipped_hooks(FILE *out, json_t *hooks)
{
	const char *name;
	json_t *count;
	put_header(out, "hooks_skipped_total", "counter",
	           "Hook runs whose crash was evicted before they had succeeded.");
	json_object_foreach(hooks, name, count) {
		put_label(out, "corecatch_hooks_skipped_total{hook", name);
		fprintf(out, "} %lld\n", json_integer_value(count));
	}
}

static void put_hold(FILE *out, const json_t *hold)
{
	put_header(out, "hold_seconds", "histogram", "How long the handler held a crashed process.");
	FOREACH(bound, counters_hold_bounds_usec) {
		AUTO_FREE char *key = text_format("%" PRIu64, *bound);
		fprintf(out, "corecatch_hold_seconds_bucket{le=\"%g\"} %" PRIu64 "\n", (double)*bound / SEC,
		        object_number(hold, key, 0));
	}
	fprintf(out, "corecatch_hold_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", object_number(hold, "count", 0));
	fprintf(out, "corecatch_hold_seconds_sum %.6f\n", (double)object_number(hold, "sum_usec", 0) / SEC);
	fprintf(out, "corecatch_hold_seconds_count %" PRIu64 "\n", object_number(hold, "count", 0));
}

/* So the totals are right even while the daemon is behind, or not running. */
static void add_uncounted(const struct inventory *inventory, json_t *counters)
{
	FOREACH_N(crash, inventory->crashes, inventory->crash_count) {
		AUTO_RECORD struct record *record = NULL;
		if (crash->is_uncounted && record_load(inventory->store, crash->id, RECORD_BRIEF, &record) >= 0)
			counters_count(counters, record);
	}
}

static int render(const struct inventory *inventory, struct census census, bool registered, char **ret)
{
	const struct store *store = inventory->store;
	AUTO_JSON json_t *counters = NULL;
	struct space space = { 0 };

	/* Before the first crash there may be no store yet. */
	if (store->root_fd >= 0) {
		int r = counters_load(store, &counters);
		if (r < 0)
			return log_failure(r, "%s/" COUNTERS_FILE " cannot be read; remove it to count from 0",
			                   store->path);
		add_uncounted(inventory, counters);
		r = space_measure(store, &space);
		if (r < 0)
			return log_failure(r, "%s cannot be read", store->path);
	}

	size_t length;
	FILE *out = must(open_memstream(ret, &length));
	put_crashes(out, counters);
	put_novelties(out, json_object_get(counters, "novelties"));
	put_oom_kills(out, json_object_get(counters, "oom_kills"), oom_count_unnamed(store));
	put_skipped_hooks(out, json_object_get(counters, "skipped_hooks"));
	put_hold(out, json_object_get(counters, "hold"));
	put_gauge(out, "store_bytes", "What the crashes and their binaries take on disk.",
	          census.bytes + folder_disk_bytes(store, BINARIES_FOLDER));
	if (store->root_fd >= 0)
		put_gauge(out, "store_room_bytes", "Free space above KeepFree that no capture has claimed.",
		          space.room_bytes);
	put_gauge(out, "store_records", "Crashes in the store.", census.records);
	put_gauge(out, "registered", "Whether core_pattern leads to corecatch.", registered);
	put_gauge(out, "hooks_pending", "Hook runs that have not succeeded yet.", census.hooks);
	put_gauge(out, "uploads_pending", "Crashes that wait for upload.", census.uploads);
	put_gauge(out, "events_pending", "Crashes whose event has not reached Sentry yet.", census.events);
	fclose(out);
	return 0;
}

int metrics_render(const struct store *store, const struct config *config, bool registered, char **ret)
{
	AUTO(inventory_free) struct inventory inventory;
	inventory_init(&inventory, store, config);
	int r = 0;
	if (store->root_fd >= 0)
		r = inventory_scan(&inventory);
	if (r < 0)
		return log_failure(r, "%s cannot be read", store->path);

	/* An ordinary user cannot read every record, but can see what each file takes. */
	struct census census = take_census(&inventory);
	census.bytes = folder_disk_bytes(store, CRASHES_FOLDER);
	return render(&inventory, census, registered, ret);
}

int metrics_write_file(const struct inventory *inventory, bool registered)
{
	const struct store *store = inventory->store;
	AUTO_FREE char *text = NULL;
	int r = render(inventory, take_census(inventory), registered, &text);
	if (r < 0)
		return r;

	const char *path = inventory->config->settings.metrics_file ?: METRICS_FILE;
	r = replace_file(store->root_fd, path, text, 0644);
	if (r < 0)
		return log_failure(r, "The metrics cannot be written to %s", path);
	return 0;
}
