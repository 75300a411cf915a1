/* Comparing stored crashes, and their sizes. */
#include "store/retention/stored_crash.h"

int owners_compare(struct owner a, struct owner b, enum kinship kinship)
{
	if (kinship <= SAME_USER && a.uid != b.uid)
		return compare_u64(a.uid, b.uid);
	if (kinship <= SAME_SERVICE && a.service != b.service)
		return compare_u64(a.service, b.service);
	if (kinship == SAME_PROGRAM)
		return compare_u64(a.program, b.program);
	return 0;
}

bool owners_are_kin(struct owner a, struct owner b, enum kinship kinship)
{
	return owners_compare(a, b, kinship) == 0;
}

int stored_crash_compare_age(const struct stored_crash *a, const struct stored_crash *b)
{
	if (a->arrived_usec != b->arrived_usec)
		return compare_u64(a->arrived_usec, b->arrived_usec);
	return strcmp(a->id ?: "", b->id ?: "");
}

bool stored_crash_has_data(const struct stored_crash *crash)
{
	return crash->bytes[PART_CORE] > 0 || crash->bytes[PART_STACKS] > 0;
}

bool stored_crash_is_mostly_binaries(const struct stored_crash *crash)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < crash->binary_count; i++)
		if (crash->binaries[i]->users == 1)
			bytes += crash->binaries[i]->bytes;
	return stored_crash_has_data(crash) && bytes > crash->bytes[PART_CORE];
}

uint64_t stored_crash_binary_share(const struct stored_crash *crash)
{
	uint64_t bytes = 0;
	for (size_t i = 0; stored_crash_has_data(crash) && i < crash->binary_count; i++)
		bytes += crash->binaries[i]->bytes / crash->binaries[i]->users;
	return bytes;
}

const struct stored_crash *stored_crashes_newest_core(const struct stored_crash *crashes, size_t count)
{
	const struct stored_crash *newest = NULL;
	FOREACH_N(crash, crashes, count)
		if (crash->bytes[PART_CORE] > 0 && (!newest || stored_crash_compare_age(crash, newest) > 0))
			newest = crash;
	return newest;
}
