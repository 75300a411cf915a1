/* The results with which a transfer stops. */
#include "handler/transfer/result.h"

struct transfer_result stopped(enum stop stop, int error, uint64_t good_bytes)
{
	return (struct transfer_result){
		.stop = stop, .error = error, .good_bytes = good_bytes, .file_bytes = good_bytes
	};
}

struct transfer_result stopped_by_write(int result, uint64_t good_bytes)
{
	if (result == WRITE_AT_FLOOR)
		return stopped(STOP_AT_FLOOR, 0, good_bytes);
	if (result == WRITE_AT_MAX_SIZE)
		return stopped(STOP_AT_MAX_SIZE, 0, good_bytes);
	return stopped(STOP_WRITE_FAILED, result, good_bytes);
}

struct transfer_result stopped_by_read(const struct intake *intake, ssize_t result, uint64_t good_bytes)
{
	if (result < 0)
		return stopped(STOP_READ_FAILED, result, good_bytes);
	if (stop_by_time_limit(intake) != STOP_NONE)
		return stopped(stop_by_time_limit(intake), 0, good_bytes);
	return stopped(STOP_AT_END, 0, good_bytes);
}

enum stop stop_by_time_limit(const struct intake *intake)
{
	switch (intake_expiry(intake)) {
	case EXPIRY_HOLD:
		return STOP_MAX_HOLD;
	case EXPIRY_STALL:
		return STOP_MAX_STALL;
	default:
		return STOP_NONE;
	}
}
