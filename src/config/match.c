/* Patterns over the facts in a record. */
#include "config/match.h"

#include <fnmatch.h>

#include "base/accounts.h"
#include "base/io.h"
#include "base/object.h"
#include "base/text.h"

const char *const match_keys[] = {
	"MatchExe",       "MatchComm", "MatchUnit",      "MatchUser", "MatchSignal",
	"MatchNamespace", "MatchPod",  "MatchContainer", NULL,
};

void matches_add(struct matches *matches, enum match_kind kind, const char *pattern)
{
	*APPEND(matches->items, matches->count) = (struct match){ kind, pattern };
}

void matches_free(struct matches *matches)
{
	free(matches->items);
	*matches = (struct matches){ 0 };
}

bool match_signal_is_valid(const char *pattern)
{
	return strpbrk(pattern, "*?[") || signal_parse(pattern) > 0;
}

static bool glob(const char *pattern, const char *text)
{
	return *text && (streq(pattern, text) || fnmatch(pattern, text, 0) == 0);
}

static bool text_fits(const char *pattern, const json_t *record, const char *key)
{
	AUTO_FREE char *bytes = object_bytes(record, key);
	return glob(pattern, bytes) || glob(pattern, object_text(record, key));
}

static bool number_fits(const char *pattern, const json_t *record, const char *key)
{
	char digits[24];
	uint64_t number = object_number(record, key, UNKNOWN);
	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	return number != UNKNOWN && glob(pattern, digits);
}

static bool unit_fits(const char *pattern, const json_t *record)
{
	AUTO_FREE char *service = text_format("%s.service", pattern);
	return text_fits(pattern, record, "unit") || text_fits(service, record, "unit") ||
	       text_fits(pattern, record, "user_unit") || text_fits(service, record, "user_unit");
}

static bool signal_fits(const char *pattern, const json_t *record)
{
	struct label name = signal_label(object_number(record, "signal", UNKNOWN));
	return number_fits(pattern, record, "signal") || fnmatch(pattern, name.text, FNM_CASEFOLD) == 0 ||
	       fnmatch(pattern, name.text + strlen("SIG"), FNM_CASEFOLD) == 0;
}

static bool match_fits(const struct match *match, const json_t *record)
{
	const char *pattern = match->pattern;

	switch (match->kind) {
	case MATCH_EXE:
		return text_fits(pattern, record, "exe");
	case MATCH_COMM:
		return text_fits(pattern, record, "comm");
	case MATCH_UNIT:
		return unit_fits(pattern, record);
	case MATCH_USER:
		return number_fits(pattern, record, "uid") ||
		       glob(pattern, account_user_label(object_number(record, "uid", UNKNOWN)).text);
	case MATCH_SIGNAL:
		return signal_fits(pattern, record);
	case MATCH_NAMESPACE:
		return text_fits(pattern, record, "namespace");
	case MATCH_POD:
		return text_fits(pattern, record, "pod") || text_fits(pattern, record, "pod_uid");
	case MATCH_CONTAINER: /* runtimes print the first 12 digits of an ID */
		return text_fits(pattern, record, "container") || text_fits(pattern, record, "container_id") ||
		       (strlen(pattern) >= 12 && text_after(object_text(record, "container_id"), pattern));
	case MATCH_PROGRAM:
		return text_fits(pattern, record, "comm") || text_fits(pattern, record, "exe") ||
		       glob(pattern, path_basename(object_text(record, "exe")));
	case MATCH_PID:
		return number_fits(pattern, record, "pid") || number_fits(pattern, record, "inner_pid");
	case MATCH_OUTCOME:
		return text_fits(pattern, record, "outcome");
	default:
		return text_after(object_text(record, "signature"), pattern);
	}
}

bool matches_hold(const struct matches *matches, const json_t *record)
{
	unsigned asked = 0, held = 0;
	FOREACH_N(match, matches->items, matches->count) {
		asked |= 1U << match->kind;
		if (match_fits(match, record))
			held |= 1U << match->kind;
	}
	return asked == held;
}
