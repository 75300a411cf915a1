/* What to keep of a crash, and by which method. */
#include "crash/plan.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

/* Without a process nothing tells whether a stream is sparse. Up to this size its zeros are simply stored. */
#define MAX_UNKNOWN_SPLICE_BYTES (64 * MIB)
/* Compressing is tried if the core would fit at this ratio. */
#define BEST_RATIO 200
/* With less room than this, a core that may not fit is not tried. */
#define MIN_ROOM_TO_TRY_BYTES (2 * MIB)
/* Nobody notices that a smaller core is written twice, and in a storm each compressor would take its memory. */
#define MIN_COMPRESSED_AT_ONCE_BYTES (256 * MIB)

static bool has_opted_out(const struct settings *settings, struct core_limits limits)
{
	if (settings->core_limit == CORE_LIMIT_IGNORE)
		return false;
	if (limits.hard_bytes == 0)
		return true;
	/* A soft limit of 0 is most distributions' default, and says nothing of the process. */
	return settings->core_limit == CORE_LIMIT_OBEY && limits.soft_bytes == 0;
}

enum keep plan_most_kept(const struct settings *settings, struct core_limits limits)
{
	if (has_opted_out(settings, limits))
		return KEEP_RECORD;
	return settings->keep;
}

/* splice is faster, and copy leaves holes. */
static enum method choose_stream_method(const struct situation *situation)
{
	if (situation->touched_bytes == UNKNOWN) {
		if (situation->core_bytes > MAX_UNKNOWN_SPLICE_BYTES)
			return METHOD_COPY;
		return METHOD_SPLICE;
	}

	uint64_t hole_bytes = sub_or_zero(situation->core_bytes, situation->touched_bytes);
	if (hole_bytes > MIB && hole_bytes > situation->core_bytes / 8)
		return METHOD_COPY;
	return METHOD_SPLICE;
}

static enum method choose_method(const struct situation *situation, uint64_t max_bytes)
{
	const struct settings *settings = situation->settings;
	enum method method = settings->method;
	uint64_t stream_bytes = add_or_max(situation->core_bytes, situation->left_out_bytes);
	if (method == METHOD_AUTO && (stream_bytes >= DIRECT_THRESHOLD_BYTES || settings->release == RELEASE_EARLY))
		method = METHOD_DIRECT;
	if (method == METHOD_AUTO || (method == METHOD_DIRECT && situation->cannot_read_directly))
		method = choose_stream_method(situation);

	if (method == METHOD_SPLICE && situation->cannot_splice)
		return METHOD_COPY;
	/* A splice stores every zero. */
	if (method == METHOD_SPLICE && with_extent_maps(situation->core_bytes) > MIN(max_bytes, situation->room_bytes))
		return METHOD_COPY;
	return method;
}

static void choose_size_limit(struct plan *plan)
{
	const struct situation *situation = &plan->situation;
	plan->max_bytes = disk_size_bytes(situation->settings->max_size, situation->filesystem_bytes ?: UNLIMITED);
	plan->max_shortfall = SHORTFALL_MAX_SIZE;

	uint64_t soft_bytes = situation->limits.soft_bytes ?: UNLIMITED;
	if (situation->settings->core_limit != CORE_LIMIT_IGNORE && soft_bytes < plan->max_bytes) {
		plan->max_bytes = soft_bytes;
		plan->max_shortfall = SHORTFALL_CORE_LIMIT;
	}
}

static void step_down_until_it_fits(struct plan *plan)
{
	const struct situation *situation = &plan->situation;
	bool may_shrink = situation->touched_bytes == UNKNOWN || situation->touched_may_be_zeros;

	if (plan->needed_bytes > plan->max_bytes) {
		plan->shortfall = plan->max_shortfall;
		plan->may_not_fit = may_shrink;
	} else if (with_extent_maps(plan->needed_bytes) > situation->room_bytes) {
		bool may_compress = situation->settings->compress &&
		                    (may_shrink || plan->needed_bytes / BEST_RATIO <= situation->room_bytes);
		plan->shortfall = SHORTFALL_NO_ROOM;
		plan->may_not_fit = (may_compress || may_shrink) && situation->room_bytes >= MIN_ROOM_TO_TRY_BYTES;
		if (may_compress)
			plan->method = METHOD_COMPRESS;
	}
	if (plan->shortfall != SHORTFALL_NONE && !plan->may_not_fit)
		plan->keep = KEEP_STACKS;
}

/* The daemon would compress it anyway, so the raw core need never be written. But its memory is then kept longer. */
static bool compresses_at_once(const struct plan *plan)
{
	const struct settings *settings = plan->situation.settings;
	return settings->compress && settings->method == METHOD_AUTO && plan->situation.is_in_no_hurry &&
	       plan->needed_bytes >= MIN_COMPRESSED_AT_ONCE_BYTES &&
	       with_extent_maps(plan->needed_bytes) <= plan->max_bytes;
}

struct plan plan_make(struct situation situation)
{
	struct plan plan = { .situation = situation, .keep = KEEP_FULL };
	choose_size_limit(&plan);

	if (has_opted_out(situation.settings, situation.limits)) {
		plan.keep = KEEP_RECORD;
		plan.shortfall = SHORTFALL_OPTED_OUT;
	} else if (situation.lacks_inodes && situation.settings->keep != KEEP_RECORD) {
		plan.keep = KEEP_RECORD;
		plan.shortfall = SHORTFALL_NO_INODES;
	} else if (situation.settings->keep != KEEP_FULL) {
		plan.keep = situation.settings->keep;
		plan.shortfall = SHORTFALL_KEEP;
	} else if (situation.listener_is_busy) {
		plan.keep = KEEP_STACKS;
		plan.shortfall = SHORTFALL_BUSY;
	} else if (situation.burst_is_spent) {
		plan.keep = KEEP_STACKS;
		plan.shortfall = SHORTFALL_BURST;
	} else if (situation.core_bytes == UNKNOWN) {
		plan.method = METHOD_COPY;
	} else {
		plan.method = choose_method(&situation, plan.max_bytes);
		plan.needed_bytes = situation.core_bytes;
		if (plan.method != METHOD_SPLICE)
			plan.needed_bytes = MIN(situation.core_bytes, situation.touched_bytes);
		if (compresses_at_once(&plan))
			plan.method = METHOD_COMPRESS;
		step_down_until_it_fits(&plan);
	}
	return plan;
}

char *plan_explain(const struct plan *plan)
{
	const struct situation *situation = &plan->situation;
	const struct settings *settings = situation->settings;
	struct label needed = size_label(plan->needed_bytes), limit = size_label(plan->max_bytes);
	AUTO_FREE char *by_rule = text_copy("");
	const char *rule = situation->rule;
	if (plan->shortfall == SHORTFALL_OPTED_OUT && settings->core_limit_rule)
		rule = settings->core_limit_rule;
	if (rule)
		text_set(&by_rule, " under [Rule %s]", rule);

	switch (plan->shortfall) {
	case SHORTFALL_OPTED_OUT:
		return text_format("The process opted out with a %s RLIMIT_CORE of 0 (ulimit -c)%s; raise that limit, "
		                   "or set CoreLimit=ignore.",
		                   situation->limits.hard_bytes == 0 ? "hard" : "soft", by_rule);
	case SHORTFALL_KEEP:
		if (situation->is_snapshot)
			return text_copy("A snapshot keeps only the stacks; give --full for a core.");
		return text_format("Keep=%s is set%s; set Keep=full for a core.", keep_names[settings->keep], by_rule);
	case SHORTFALL_BURST:
		return text_format("The program has used its Burst=%" PRIu64
		                   " full cores in Interval=%s%s; see its earlier crashes, or raise Burst.",
		                   settings->burst, duration_label(settings->interval_usec).text, by_rule);
	case SHORTFALL_BUSY:
		return text_format("Too many crashes at once: SocketCaptures=%" PRIu64
		                   " captures were still under way after SocketWait=%s; raise either.",
		                   settings->socket_captures, duration_label(settings->socket_wait_usec).text);
	case SHORTFALL_MAX_SIZE:
		return text_format("The core needs %s, which is more than MaxSize=%s%s; raise MaxSize.", needed.text,
		                   limit.text, by_rule);
	case SHORTFALL_CORE_LIMIT:
		return text_format("The core needs %s, which is more than the process's RLIMIT_CORE of %s (ulimit "
		                   "-c)%s; raise that limit, or set CoreLimit=ignore.",
		                   needed.text, limit.text, by_rule);
	case SHORTFALL_NO_ROOM:
		if (situation->is_under_quota)
			return text_format(
				"Not enough space: the core needs %s, and the quota in %s leaves %s; raise the quota.",
				needed.text, settings->directory, size_label(situation->room_bytes).text);
		return text_format("Not enough space: the core needs %s, and %s has %s of room above KeepFree=%s; free "
		                   "some space, or lower KeepFree.",
		                   needed.text, settings->directory, size_label(situation->room_bytes).text,
		                   size_label(disk_size_bytes(settings->keep_free, situation->filesystem_bytes)).text);
	case SHORTFALL_NO_INODES:
		return text_format("Not enough inodes: the filesystem of %s is down to the share of them that KeepFree "
		                   "keeps; delete some files there.",
		                   settings->directory);
	default:
		return NULL;
	}
}
