/* Puts into words how a capture went: what happened, why, and what to do. */
#include "capture/outcome.h"

#include "base/text.h"
#include "base/units.h"

static char *explain_error(const struct capture *capture, enum verdict verdict)
{
	const struct settings *settings = &capture->settings;
	int error = capture->core_error;

	if (verdict == VERDICT_AT_FLOOR)
		return text_format(
			"Not enough space: %s came down to KeepFree=%s during the capture; free some space, or lower "
			"KeepFree.",
			settings->directory,
			size_label(disk_size_bytes(settings->keep_free, capture->situation.filesystem_bytes)).text);
	if (verdict == VERDICT_AT_MAX_SIZE)
		return text_format("The core reached %s of %s; raise that limit.",
		                   capture->decision.max_cause == CAUSE_MAX_SIZE ? "the MaxSize"
		                                                                 : "the process's RLIMIT_CORE",
		                   size_label(capture->decision.max_bytes).text);
	if (capture->watchdog.expiry == EXPIRY_HOLD)
		return text_format("The process was let go after MaxHold=%s; raise MaxHold.",
		                   duration_label(settings->max_hold_usec).text);
	if (capture->watchdog.expiry == EXPIRY_STALL)
		return text_format(
			"The capture made no progress for MaxStall=%s; look for a hung filesystem, or raise MaxStall.",
			duration_label(settings->max_stall_usec).text);
	if (error == -EOWNERDEAD)
		return text_copy("The kernel wiped the process's memory after its early release; set Release=hold.");
	if (error == 0 || error == -EPIPE)
		return text_copy("The stream was cut before the core's end, as when the process is killed or frozen "
		                 "during its dump; give it more time before SIGKILL.");
	if (error == -ENOSPC || error == -EDQUOT)
		return text_format("Not enough space in %s: %s; free some space.", settings->directory,
		                   strerror(-error));
	return text_format("The core could not be moved into %s: %s; check that filesystem.", settings->directory,
	                   strerror(-error));
}

static char *explain_input(const struct capture *capture)
{
	bool kept = record_file(capture->record, "core");
	const char *fate = kept ? "its bytes are kept as they came" : "none of it is kept";

	if (capture->head_error == -ENOEXEC)
		return text_format("The input is not an ELF core of this machine's byte order; %s.", fate);
	if (capture->head_error == -EBADMSG)
		return text_format("The input's ELF headers are corrupt, with an absurd count, size or offset; %s.",
		                   fate);
	if (capture->head_error == -ENODATA && capture->core_position == 0 && capture->core_error == 0)
		return text_copy(
			"The input was empty: the process was killed before its dump began, or nothing was piped in.");
	return NULL;
}

static void settle_without_core(struct capture *capture, enum verdict verdict)
{
	const struct decision *decision = &capture->decision;
	bool by_decision = decision->keep != KEEP_FULL || (decision->on_trial && verdict != VERDICT_WRITE);
	AUTO_FREE char *reason =
		by_decision ? decision_explain(decision, &capture->settings, &capture->situation, capture->rule)
			    : explain_error(capture, verdict);

	bool has_stacks = record_has_data(capture->record);
	if (!has_stacks && decision->keep != KEEP_RECORD)
		text_append(&reason, " No stacks either: %s.",
		            capture->stacks_error == -ENODATA  ? "they could not be read"
		            : capture->stacks_error == -ENOSPC ? "there is no space for them above KeepFree"
		            : capture->stacks_error == -EFBIG  ? "they are over the size limit too"
		                                               : strerror(-capture->stacks_error));
	bool as_planned = by_decision || verdict != VERDICT_WRITE;
	record_set_outcome(capture->record,
	                   has_stacks   ? OUTCOME_STACKS
	                   : as_planned ? OUTCOME_SKIPPED
	                                : OUTCOME_FAILED,
	                   reason);
}

void outcome_settle(struct capture *capture, enum verdict verdict)
{
	json_t *record = capture->record;
	AUTO_FREE char *reason = capture->decision.keep == KEEP_FULL ? explain_input(capture) : NULL;

	if (reason) {
		AUTO_FREE char *more = capture->core_error < 0 ? explain_error(capture, verdict) : NULL;
		text_append(&reason, "%s%s", more ? " " : "", more ?: "");
		record_set_outcome(record, OUTCOME_FAILED, reason);
	} else if (!record_file(record, "core")) {
		settle_without_core(capture, verdict);
	} else if (capture->head_error >= 0 && capture->core_position >= capture->head.core_bytes) {
		record_set_outcome(record, OUTCOME_COMPLETE, NULL);
	} else {
		reason = explain_error(capture, verdict);
		text_append(&reason, " The core is truncated after %s of %s.", size_label(capture->core_position).text,
		            capture->head_error < 0 ? "its headers" : size_label(capture->head.core_bytes).text);
		record_set_outcome(record, OUTCOME_TRUNCATED, reason);
	}
}
