/* What to keep of a crash, and by which method. */
#include "capture/decide.h"

#include "base/text.h"
#include "base/units.h"
#include "store/space.h"

/* Without a process nothing tells whether a stream is sparse. Up to this size its zeros are simply stored. */
#define BLIND_SPLICE_BYTES (64 * MIB)
/* Compressing is tried if the core would fit at this ratio. */
#define BEST_RATIO 200
#define LEAST_TRIAL_BYTES (2 * MIB)

static bool has_opted_out(const struct settings *settings, const struct situation *situation)
{
	if (settings->core_limit == CORE_LIMIT_IGNORE)
		return false;
	/* A soft limit of 0 is most distributions' default, and says nothing of the process. */
	return situation->hard_limit_bytes == 0 ||
	       (settings->core_limit == CORE_LIMIT_OBEY && situation->soft_limit_bytes == 0);
}

enum method decide_fallback(const struct situation *situation)
{
	if (situation->touched_bytes == UNKNOWN)
		return situation->core_bytes <= BLIND_SPLICE_BYTES ? METHOD_SPLICE : METHOD_COPY;
	uint64_t hole_bytes = sub_or_zero(situation->core_bytes, situation->touched_bytes);
	return hole_bytes > MIB && hole_bytes > situation->core_bytes / 8 ? METHOD_COPY : METHOD_SPLICE;
}

static enum method choose_method(const struct settings *settings, const struct situation *situation,
                                 uint64_t most_bytes)
{
	enum method method = settings->method;
	if (method == METHOD_AUTO &&
	    (situation->core_bytes >= DIRECT_THRESHOLD_BYTES || settings->release == RELEASE_EARLY))
		method = METHOD_DIRECT;
	if (method == METHOD_AUTO || (method == METHOD_DIRECT && !situation->can_read_directly))
		method = decide_fallback(situation);

	/* A splice stores every zero. */
	return method == METHOD_SPLICE && space_needed(situation->core_bytes) > most_bytes ? METHOD_COPY : method;
}

static void fit(struct decision *decision, const struct settings *settings, const struct situation *situation)
{
	bool may_shrink = situation->touched_bytes == UNKNOWN || situation->touched_is_bound;

	if (decision->needed_bytes > decision->max_bytes) {
		decision->cause = decision->max_cause;
		decision->on_trial = may_shrink;
	} else if (space_needed(decision->needed_bytes) > situation->room_bytes) {
		bool may_compress = settings->compress &&
		                    (may_shrink || decision->needed_bytes / BEST_RATIO <= situation->room_bytes);
		decision->cause = CAUSE_NO_ROOM;
		decision->on_trial = (may_compress || may_shrink) && situation->room_bytes >= LEAST_TRIAL_BYTES;
		decision->method = may_compress ? METHOD_COMPRESS : decision->method;
	}
	if (decision->cause != CAUSE_NONE && !decision->on_trial)
		decision->keep = KEEP_STACKS;
}

struct decision decide(const struct settings *settings, const struct situation *situation)
{
	struct decision decision = { KEEP_FULL, .max_cause = CAUSE_MAX_SIZE };
	decision.max_bytes = disk_size_bytes(settings->max_size, situation->filesystem_bytes ?: UNLIMITED);
	uint64_t soft_bytes = situation->soft_limit_bytes ?: UNLIMITED;
	if (settings->core_limit != CORE_LIMIT_IGNORE && soft_bytes < decision.max_bytes) {
		decision.max_bytes = soft_bytes;
		decision.max_cause = CAUSE_CORE_LIMIT;
	}

	if (has_opted_out(settings, situation)) {
		decision.keep = KEEP_RECORD;
		decision.cause = CAUSE_OPTED_OUT;
	} else if (settings->keep != KEEP_FULL || situation->burst_is_spent) {
		decision.keep = MAX(settings->keep, KEEP_STACKS);
		decision.cause = settings->keep != KEEP_FULL ? CAUSE_KEEP : CAUSE_BURST;
	} else if (situation->core_bytes == UNKNOWN) {
		decision.method = METHOD_COPY;
	} else {
		decision.method = choose_method(settings, situation, MIN(decision.max_bytes, situation->room_bytes));
		decision.needed_bytes = decision.method == METHOD_SPLICE
		                                ? situation->core_bytes
		                                : MIN(situation->core_bytes, situation->touched_bytes);
		fit(&decision, settings, situation);
	}
	return decision;
}

char *decision_explain(const struct decision *decision, const struct settings *settings,
                       const struct situation *situation, const char *rule)
{
	AUTO_FREE char *by_rule = rule ? text_format(" under [Rule %s]", rule) : text_copy("");
	struct label needed = size_label(decision->needed_bytes), limit = size_label(decision->max_bytes);

	switch (decision->cause) {
	case CAUSE_OPTED_OUT:
		return text_format("The process opted out with a %s RLIMIT_CORE of 0 (ulimit -c)%s; raise that limit, "
		                   "or set CoreLimit=ignore.",
		                   situation->hard_limit_bytes == 0 ? "hard" : "soft", by_rule);
	case CAUSE_KEEP:
		return text_format("Keep=%s is set%s; set Keep=full for a core.",
		                   settings->keep == KEEP_STACKS ? "stacks" : "record", by_rule);
	case CAUSE_BURST:
		return text_format("The program has used its Burst=%" PRIu64
		                   " full cores in Interval=%s%s; see its earlier crashes, or raise Burst.",
		                   settings->burst, duration_label(settings->interval_usec).text, by_rule);
	case CAUSE_MAX_SIZE:
		return text_format("The core needs %s, which is more than MaxSize=%s%s; raise MaxSize.", needed.text,
		                   limit.text, by_rule);
	case CAUSE_CORE_LIMIT:
		return text_format("The core needs %s, which is more than the process's RLIMIT_CORE of %s (ulimit "
		                   "-c)%s; raise that limit, or set CoreLimit=ignore.",
		                   needed.text, limit.text, by_rule);
	case CAUSE_NO_ROOM:
		return text_format("Not enough space: the core needs %s, and %s has %s of room above KeepFree=%s; free "
		                   "some space, or lower KeepFree.",
		                   needed.text, settings->directory, size_label(situation->room_bytes).text,
		                   size_label(disk_size_bytes(settings->keep_free, situation->filesystem_bytes)).text);
	default:
		return NULL;
	}
}
