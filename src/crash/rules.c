/* Tests patterns against the facts in a record. */
#include "crash/rules.h"

#include <fnmatch.h>

#include "base/accounts.h"
#include "base/io.h"

/* Runtimes print so many digits of a container's ID. */
#define SHORT_ID_LENGTH 12

/* Fewer digits of a signature could be meant as a name. */
#define SHORT_SIGNATURE_LENGTH 6

static bool glob_fits(const char *pattern, const char *text)
{
	return streq(pattern, text) || fnmatch(pattern, text, 0) == 0;
}

/* A pattern may give the bytes themselves, or the escapes in which the record shows them. */
static bool text_fits(const char *pattern, const char *text)
{
	if (is_empty(text))
		return false;
	AUTO_FREE char *escaped = text_escape(text);
	return glob_fits(pattern, text) || glob_fits(pattern, escaped);
}

static bool number_fits(const char *pattern, uint64_t number)
{
	char digits[24];
	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	return number != UNKNOWN && glob_fits(pattern, digits);
}

static bool unit_fits(const char *pattern, const char *unit)
{
	AUTO_FREE char *service = text_format("%s.service", pattern);
	return text_fits(pattern, unit) || text_fits(service, unit);
}

static bool signal_fits(const char *pattern, uint64_t number)
{
	struct label name = signal_label(number);
	return number_fits(pattern, number) || fnmatch(pattern, name.text, FNM_CASEFOLD) == 0 ||
	       fnmatch(pattern, name.text + strlen("SIG"), FNM_CASEFOLD) == 0;
}

static bool container_fits(const char *pattern, const struct record *record)
{
	const char *id = record->cgroup.container_id ?: "";
	return text_fits(pattern, record->pod.container) || text_fits(pattern, id) ||
	       (strlen(pattern) >= SHORT_ID_LENGTH && text_after(id, pattern));
}

static bool program_fits(const char *pattern, const struct record *record)
{
	return text_fits(pattern, record_program(record)) || text_fits(pattern, program_name(record_program(record)));
}

static bool program_or_exe_fits(const char *pattern, const struct record *record)
{
	const struct process_names *process = &record->process;
	return program_fits(pattern, record) || text_fits(pattern, process->comm) || text_fits(pattern, process->exe) ||
	       text_fits(pattern, path_basename(process->exe ?: ""));
}

static bool service_fits(const char *pattern, const struct record *record)
{
	AUTO_FREE char *service = record_service(record), *template = text_format("%s@", pattern);
	return unit_fits(pattern, service) || unit_fits(template, service);
}

static bool either_unit_fits(const char *pattern, const struct record *record)
{
	return unit_fits(pattern, record->cgroup.unit) || unit_fits(pattern, record->cgroup.user_unit);
}

/* A crash that was traced again is still found by the signature that an earlier version gave it. */
static bool signature_fits(const char *pattern, const struct record *record)
{
	return (record->signature && text_after(record->signature, pattern)) ||
	       (record->previous_signature && text_after(record->previous_signature, pattern));
}

static bool any_name_fits(const char *pattern, const struct record *record)
{
	if (strlen(pattern) >= SHORT_SIGNATURE_LENGTH && signature_fits(pattern, record))
		return true;
	return program_or_exe_fits(pattern, record) || service_fits(pattern, record) ||
	       either_unit_fits(pattern, record);
}

bool match_fits(const struct match *match, const struct record *record)
{
	const char *pattern = match->pattern;
	const struct process_names *process = &record->process;

	switch (match->kind) {
	case MATCH_EXE:
		return text_fits(pattern, process->exe);
	case MATCH_COMM:
		return text_fits(pattern, process->comm);
	case MATCH_UNIT:
		return either_unit_fits(pattern, record);
	case MATCH_USER:
		return number_fits(pattern, record->uid) || glob_fits(pattern, account_user_label(record->uid).text);
	case MATCH_SIGNAL:
		return signal_fits(pattern, record->signal);
	case MATCH_NAMESPACE:
		return text_fits(pattern, record->pod.namespace);
	case MATCH_POD:
		return text_fits(pattern, record->pod.name) || text_fits(pattern, record->cgroup.pod_uid);
	case MATCH_CONTAINER:
		return container_fits(pattern, record);
	case MATCH_PROGRAM:
		return program_fits(pattern, record);
	case MATCH_SERVICE:
		return service_fits(pattern, record);
	case MATCH_COMMAND:
		return text_fits(pattern, process->cmdline);
	case MATCH_NOVELTY:
		/* Until it is known, the crash counts as one that the hook awaits. */
		if (record->novelty == NOVELTY_UNKNOWN)
			return record->kind == KIND_CRASH;
		return strcasecmp(pattern, novelty_names[record->novelty]) == 0;
	case MATCH_KIND:
		return strcasecmp(pattern, kind_names[record->kind]) == 0;
	case MATCH_PROGRAM_OR_EXE:
		return program_or_exe_fits(pattern, record);
	case MATCH_ANY_NAME:
		return any_name_fits(pattern, record);
	case MATCH_PID:
		return number_fits(pattern, record->pid) || number_fits(pattern, process->inner_pid);
	case MATCH_OUTCOME:
		return text_fits(pattern, outcome_names[record->outcome]);
	case MATCH_SIGNATURE:
		return signature_fits(pattern, record);
	}
	return false;
}

bool matches_hold(const struct matches *matches, const struct record *record)
{
	unsigned asked = 0, held = 0;
	FOREACH_N(match, matches->items, matches->count) {
		/* A name on the command line is an alternative to --program. */
		unsigned kind = 1U << match->kind;
		if (match->kind == MATCH_ANY_NAME)
			kind = 1U << MATCH_PROGRAM_OR_EXE;
		asked |= kind;
		if (match_fits(match, record))
			held |= kind;
	}
	return asked == held;
}

static bool asks_for(const struct section *section, enum match_kind kind)
{
	FOREACH_N(match, section->matches.items, section->matches.count)
		if (match->kind == kind)
			return true;
	return false;
}

bool section_matches(const struct section *section, const struct record *record)
{
	/* A user can give a cgroup the ID of any container. */
	if (record->cgroup.is_rootless && asks_for(section, MATCH_CONTAINER))
		return false;
	return !section->has_bad_match && matches_hold(&section->matches, record);
}

bool hook_matches(const struct section *section, const struct record *record)
{
	if (record->kind == KIND_SNAPSHOT && !asks_for(section, MATCH_KIND))
		return false;
	return section->scope == SCOPE_HOOK && section_matches(section, record) && !record_is_selftest(record);
}

bool hook_is_awaited(const struct section *section, const struct record *record)
{
	if (section->scope != SCOPE_HOOK)
		return false;
	const struct task *hook = record_find_hook(record, section->name);
	if (hook)
		return hook->state != TASK_DONE;
	return record->steps.announce.state == TASK_NEW && hook_matches(section, record);
}

/* A bad line that an operator has added to it does not turn it off. */
static const struct section *find_built_in_rule(const struct config *config, const struct record *record)
{
	const struct section *rule = config_find_section(config, SCOPE_RULE, BUILT_IN_RULE);
	if (!rule || !matches_hold(&rule->matches, record))
		return NULL;
	return rule;
}

const struct section *rule_find(const struct config *config, const struct record *record)
{
	FOREACH_N(section, config->sections, config->section_count)
		if (section->scope == SCOPE_RULE && !streq(section->name, BUILT_IN_RULE) &&
		    section_matches(section, record))
			return section;
	return find_built_in_rule(config, record);
}

struct settings rule_settings(const struct config *config, const struct record *record)
{
	struct settings settings = config_settings(config, find_built_in_rule(config, record));
	return section_apply(rule_find(config, record), settings);
}
