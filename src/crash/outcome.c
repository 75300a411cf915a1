/* Puts into words how a capture went. */
#include "crash/outcome.h"

#include "base/stream.h"
#include "base/units.h"

struct transfer_result stopped_by_write(int result, uint64_t good_bytes)
{
	if (result == WRITE_AT_FLOOR)
		return stopped(STOP_AT_FLOOR, 0, good_bytes);
	if (result == WRITE_AT_MAX_SIZE)
		return stopped(STOP_AT_MAX_SIZE, 0, good_bytes);
	return stopped(STOP_WRITE_FAILED, result, good_bytes);
}

static bool was_refused(const struct transfer_result *core)
{
	return core->stop == STOP_AT_FLOOR || core->stop == STOP_AT_MAX_SIZE;
}

static bool disk_was_full(const struct transfer_result *core)
{
	return core->stop == STOP_WRITE_FAILED && (core->error == -ENOSPC || core->error == -EDQUOT);
}

bool core_is_worth_keeping(const struct plan *plan, const struct transfer_result *core)
{
	if (core->good_bytes == 0 || core->stop == STOP_MEMORY_WIPED)
		return false;
	/* It was tried without a claim, and has taken room that others need. */
	return !(plan->may_not_fit && (was_refused(core) || disk_was_full(core)));
}

static char *explain_stop(const struct plan *plan, const struct transfer_result *core)
{
	const struct settings *settings = plan->situation.settings;
	struct label floor = size_label(disk_size_bytes(settings->keep_free, plan->situation.filesystem_bytes));
	const char *error = strerror(-core->error);

	switch (core->stop) {
	case STOP_AT_FLOOR:
		return text_format(
			"Not enough space: %s came down to KeepFree=%s during the capture; free some space, or "
			"lower KeepFree.",
			settings->directory, floor.text);
	case STOP_AT_MAX_SIZE:
		return text_format("The core reached %s of %s; raise that limit.",
		                   plan->max_shortfall == SHORTFALL_MAX_SIZE ? "the MaxSize"
		                                                             : "the process's RLIMIT_CORE",
		                   size_label(plan->max_bytes).text);
	case STOP_MAX_HOLD:
		return text_format("The process was let go after MaxHold=%s; raise MaxHold.",
		                   duration_label(settings->max_hold_usec).text);
	case STOP_MAX_STALL:
		return text_format(
			"The capture made no progress for MaxStall=%s; look for a hung filesystem, or raise MaxStall.",
			duration_label(settings->max_stall_usec).text);
	case STOP_HANDLER_DIED:
		return text_copy(
			"The handler died during the capture, and the unfinished core was deleted; look for an OOM "
			"kill in the kernel's log.");
	case STOP_MEMORY_WIPED:
		return text_copy(
			"The kernel wiped the process's memory after its early release; look for an OOM kill in "
			"the kernel's log.");
	case STOP_MEMORY_GIVEN_UP:
		return text_copy("Memory ran short after the process had been let go, so what had not been written was "
		                 "given up; allow more memory.");
	case STOP_FILE_CHANGED:
		return text_copy("A file that the process had mapped was opened for writing before it could be read; "
		                 "replace such files by renaming.");
	case STOP_MEMORY_UNREADABLE:
		return text_format(
			"The process's memory could not be read after its early release: %s; look in the kernel's log.",
			error);
	case STOP_READ_FAILED:
		return text_format("The input could not be read: %s; look in the kernel's log.", error);
	case STOP_WRITE_FAILED:
		if (disk_was_full(core))
			return text_format("Not enough space in %s: %s; free some space.", settings->directory, error);
		return text_format("The core could not be moved into %s: %s; check that filesystem.",
		                   settings->directory, error);
	case STOP_NONE:
	case STOP_AT_END:
	case STOP_DUMP_ABORTED:
	case STOP_COUNT:
		break;
	}
	return text_copy("The stream was cut before the core's end. The kernel does that when the process is killed or "
	                 "frozen during its dump, and before Linux 7.4 also for a signal or a request of io_uring that "
	                 "arrives then; give it more time before SIGKILL.");
}

/* NULL if the input was a core, or the start of one. */
static char *explain_bad_input(const struct plan *plan, const struct result *result)
{
	const struct transfer_result *core = &result->core;
	if (result->head_status == HEAD_UNREADABLE && core->stop == STOP_AT_END && core->good_bytes == 0)
		return text_copy(
			"The input was empty: the process was killed before its dump began, or nothing was piped in.");

	char *reason;
	if (result->head_status == HEAD_NOT_A_CORE)
		reason = text_copy("The input is not an ELF core of this machine's byte order");
	else if (result->head_status == HEAD_CORRUPT)
		reason = text_copy("The input's ELF headers are corrupt, with an absurd count, size or offset");
	else
		return NULL;

	if (core_is_worth_keeping(plan, core))
		text_append(&reason, "; its bytes are kept as they came.");
	else
		text_append(&reason, "; none of it is kept.");
	if (core->stop != STOP_AT_END) {
		AUTO_FREE char *more = explain_stop(plan, core);
		text_append(&reason, " %s", more);
	}
	return reason;
}

static const char *explain_stacks(const struct stacks_result *stacks)
{
	switch (stacks->status) {
	case STACKS_AT_FLOOR:
		return "there is no space for them above KeepFree";
	case STACKS_AT_MAX_SIZE:
		return "they are over the size limit too";
	case STACKS_WRITE_FAILED:
		return strerror(-stacks->error);
	default:
		return "they could not be read";
	}
}

static enum outcome judge_without_core(const struct plan *plan, const struct result *result, char **ret_reason)
{
	if (plan->keep != KEEP_FULL || (plan->may_not_fit && was_refused(&result->core)))
		*ret_reason = plan_explain(plan);
	else
		*ret_reason = explain_stop(plan, &result->core);

	if (result->stacks.status == STACKS_KEPT)
		return OUTCOME_STACKS;
	if (plan->keep != KEEP_RECORD)
		text_append(ret_reason, " No stacks either: %s.", explain_stacks(&result->stacks));
	if (plan->keep != KEEP_FULL || was_refused(&result->core))
		return OUTCOME_SKIPPED;
	return OUTCOME_FAILED;
}

enum outcome outcome_judge(const struct plan *plan, const struct result *result, char **ret_reason)
{
	const struct transfer_result *core = &result->core;
	*ret_reason = NULL;
	if (plan->keep == KEEP_FULL)
		*ret_reason = explain_bad_input(plan, result);
	if (*ret_reason)
		return OUTCOME_FAILED;
	if (!core_is_worth_keeping(plan, core))
		return judge_without_core(plan, result, ret_reason);

	bool reaches_end = result->head_status == HEAD_VALID && core->good_bytes >= result->core_bytes;
	if (reaches_end && core->missing_bytes == 0 && core->marked_bytes == 0)
		return OUTCOME_COMPLETE;
	if (reaches_end) {
		*ret_reason = explain_stop(plan, core);
		if (core->missing_bytes > 0)
			text_append(ret_reason, " The core lacks %s of %s, which a debugger shows as unreadable.",
			            size_label(core->missing_bytes).text, size_label(result->core_bytes).text);
		if (core->marked_bytes > 0)
			text_append(ret_reason, " In place of %s of %s, the core has the word MISSING over and over.",
			            size_label(core->marked_bytes).text, size_label(result->core_bytes).text);
		return OUTCOME_TRUNCATED;
	}

	if (result->is_unread && core->stop == STOP_AT_END) {
		*ret_reason = text_copy(
			"All of the stream is kept, but it may have been cut: its headers could not be checked, "
			"because corecatch-reader failed; run corecatch selftest.");
		return OUTCOME_TRUNCATED;
	}

	struct label whole = { "its headers" };
	if (result->head_status == HEAD_VALID)
		whole = size_label(result->core_bytes);
	*ret_reason = explain_stop(plan, core);
	text_append(ret_reason, " The core is truncated after %s of %s.", size_label(core->good_bytes).text,
	            whole.text);
	return OUTCOME_TRUNCATED;
}
