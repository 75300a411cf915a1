/* The patterns of rules, hooks and the command's filters. */
#include "config/match.h"

#include "base/units.h"

const char *const match_keys[] = {
	"MatchExe",       "MatchComm",    "MatchUnit",    "MatchUser",    "MatchSignal",  "MatchNamespace", "MatchPod",
	"MatchContainer", "MatchProgram", "MatchService", "MatchCommand", "MatchNovelty", "MatchKind",      NULL,
};

void matches_add(struct matches *matches, enum match_kind kind, const char *pattern)
{
	*APPEND(matches->items, matches->count) = (struct match){ .kind = kind, .pattern = pattern };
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

bool match_novelty_is_valid(const char *pattern)
{
	return strcasecmp(pattern, "new") == 0 || strcasecmp(pattern, "regressed") == 0 ||
	       strcasecmp(pattern, "repeat") == 0;
}

bool match_kind_is_valid(const char *pattern)
{
	return strcasecmp(pattern, "crash") == 0 || strcasecmp(pattern, "oom") == 0 ||
	       strcasecmp(pattern, "snapshot") == 0;
}
