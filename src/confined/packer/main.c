/* corecatch-packer: see jobs.h. */
#include "packer/jobs.h"

int main(void)
{
	static job_function *const jobs[JOB_COUNT] = {
		[ASK_IS_CORE] = job_is_core,           [ASK_IS_BUNDLE] = job_is_bundle,
		[ASK_DECOMPRESS] = job_decompress,     [ASK_RECORD] = job_record,
		[ASK_BRIEF_RECORD] = job_brief_record, [ASK_UNPACK] = job_unpack,
		[ASK_BUNDLE_START] = job_bundle_start, [ASK_BUNDLE_MEMBER] = job_bundle_member,
		[ASK_BUNDLE_LINK] = job_bundle_link,   [ASK_BUNDLE_END] = job_bundle_end,
		[ASK_BINARY_FACTS] = job_binary_facts,
	};
	void *bundle = NULL; /* the one that is being written */
	return serve(jobs, &bundle, CALLS_OF_READER);
}
