/* The metrics, in Prometheus's text format. */
#include "report/metrics.h"

#include "base/io.h"
#include "base/log.h"
#include "policy/rules.h"
#include "retention/evict.h"
#include "store/catalog.h"
#include "store/counters.h"
#include "store/space.h"

struct census {
	const struct config *config;
	uint64_t records, hooks, uploads;
};

static void count_record(struct record **found, void *context)
{
	struct census *census = context;
	const struct record *record = *found;
	struct settings settings = rule_settings(census->config, record);
	census->records++;
	if (crash_awaits_upload(record, &settings))
		census->uploads++;
	FOREACH_N(hook, record->hooks.items, record->hooks.count)
		if (hook->state != TASK_DONE && config_find_section(census->config, SCOPE_HOOK, hook->name))
			census->hooks++;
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

static void put_crashes(FILE *out, json_t *programs)
{
	const char *program, *signal_name, *outcome;
	json_t *signals, *outcomes, *count;

	put_header(out, "crashes_total", "counter", "Crashes, by program, signal and what was kept at the time.");
	json_object_foreach(programs, program, signals)
		json_object_foreach(signals, signal_name, outcomes)
			json_object_foreach(outcomes, outcome, count) {
				put_label(out, "corecatch_crashes_total{program", program);
				put_label(out, ",signal", signal_name);
				put_label(out, ",outcome", outcome);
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

int metrics_render(const struct store *store, const struct config *config, bool registered, char **ret)
{
	AUTO_JSON json_t *counters = NULL;
	struct census census = { .config = config };
	struct catalog_visit visit = {
		.part = RECORD_BRIEF, .quiet = true, .callback = count_record, .context = &census
	};
	struct space space = { 0 };

	/* Before the first crash there may be no store yet. */
	if (store->root_fd >= 0) {
		int r = counters_load(store, &counters);
		if (r < 0)
			return log_failure(r, "%s/" COUNTERS_FILE " cannot be read; remove it to count from 0",
			                   store->path);
		r = catalog_each(store, &visit);
		if (r >= 0)
			r = space_measure(store, &space);
		if (r < 0)
			return log_failure(r, "%s cannot be read", store->path);
	}

	size_t length;
	FILE *out = must(open_memstream(ret, &length));
	put_crashes(out, json_object_get(counters, "crashes"));
	put_hold(out, json_object_get(counters, "hold"));
	put_gauge(out, "store_bytes", "What the crashes and their binaries take on disk.",
	          folder_disk_bytes(store, CRASHES_FOLDER) + folder_disk_bytes(store, BINARIES_FOLDER));
	if (store->root_fd >= 0)
		put_gauge(out, "store_room_bytes", "Free space above KeepFree that no capture has claimed.",
		          space.room_bytes);
	put_gauge(out, "store_records", "Crashes in the store.",
	          census.records + visit.misses.hidden + visit.misses.unreadable);
	put_gauge(out, "registered", "Whether core_pattern leads to corecatch.", registered);
	put_gauge(out, "hooks_pending", "Hook runs that have not succeeded yet.", census.hooks);
	put_gauge(out, "uploads_pending", "Crashes that wait for upload.", census.uploads);
	fclose(out);
	return 0;
}

int metrics_write_file(const struct store *store, const struct config *config, bool registered)
{
	AUTO_FREE char *text = NULL;
	int r = metrics_render(store, config, registered, &text);
	if (r < 0)
		return r;

	const char *path = config->settings.metrics_file ?: METRICS_FILE;
	r = replace_file(store->root_fd, path, text, 0644);
	if (r < 0)
		return log_failure(r, "The metrics cannot be written to %s", path);
	return 0;
}
