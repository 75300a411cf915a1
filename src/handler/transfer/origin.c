/*
 * A SIGKILL can abort the dump of a held process at any moment, and its exit then changes and frees its memory. The
 * memory of one that has gone can be given up at any moment. So every read is followed by a check.
 */
#include "handler/transfer/origin.h"

struct transfer_result origin_read(const struct core_origin *origin, struct page_run run, uint8_t *buffer,
                                   uint64_t offset)
{
	const struct early *early = origin->early;
	/* Reads that overlap would keep the address space alive between them. */
	if (early && early_has_given_up(early))
		return stopped(STOP_MEMORY_GIVEN_UP, 0, offset);

	int r;
	if (early)
		r = early_read(early, run, buffer);
	else
		r = memory_read_run(origin->process, run, true, buffer);

	if (early && r == -ESTALE)
		return stopped(STOP_FILE_CHANGED, 0, offset);
	if (early && early->way == EARLY_COPIED && r < 0)
		return stopped(stop_by_time_limit(origin->intake) ?: STOP_DUMP_ABORTED, 0, offset);
	if (r < 0)
		return stopped(STOP_MEMORY_UNREADABLE, r, offset);
	return stopped(STOP_NONE, 0, offset + range_bytes(run.memory));
}

static enum stop check_gone(const struct core_origin *origin)
{
	if (early_has_given_up(origin->early))
		return STOP_MEMORY_GIVEN_UP;
	if (intake_expiry(origin->intake) == EXPIRY_STALL)
		return STOP_MAX_STALL;
	return STOP_NONE;
}

enum stop origin_check(const struct core_origin *origin)
{
	if (origin->early)
		return check_gone(origin);

	int r = process_check_dumping(origin->process);
	if (!intake_is_held(origin->intake))
		r = -ESRCH;
	enum stop time_limit = stop_by_time_limit(origin->intake);
	if (time_limit != STOP_NONE || r >= 0)
		return time_limit;
	if (r == -ESRCH)
		return STOP_DUMP_ABORTED;
	return STOP_MEMORY_UNREADABLE; /* the stream needs no such check */
}

void origin_let_go(const struct core_origin *origin)
{
	if (origin->early)
		return;
	origin->before_release(origin->context);
	intake_release(origin->intake);
}
