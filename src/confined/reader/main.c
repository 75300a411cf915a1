/* corecatch-reader: see jobs.h. */
#include "reader/jobs.h"

int main(void)
{
	static job_function *const jobs[JOB_COUNT] = {
		[ASK_OPEN_FILE] = job_open_file,
		[ASK_OPEN_STREAM] = job_open_stream,
		[ASK_LEAVE_OUT] = job_leave_out,
		[ASK_MAPPED_FILES] = job_mapped_files,
		[ASK_LINK_MAP] = job_link_map,
		[ASK_FIRST_PAGE] = job_first_page,
		[ASK_BUILD_ID] = job_build_id,
		[ASK_LOG_EXCERPT] = job_log_excerpt,
		[ASK_RANK] = job_rank,
		[ASK_MEMORY] = job_memory,
		[ASK_WANTED_PARTS] = job_wanted_parts,
		[ASK_CHOOSE_STACKS] = job_choose_stacks,
		[ASK_WRITE_STACKS] = job_write_stacks,
		[ASK_COMPRESS] = job_compress,
		[ASK_COMPARE] = job_compare,
		[ASK_EXTRACT] = job_extract,
		[ASK_OPERAND] = job_operand,
		[ASK_ERROR_FILE] = job_error_file,
		[ASK_FIRST_FOLDER] = job_first_folder,
		[ASK_CONTAINER_NAME] = job_container_name,
		[ASK_SCRIPT_ENDS_WITH] = job_script_ends_with,
		[ASK_REPORT_IS_OF] = job_report_is_of,
		[ASK_POD_LOG] = job_pod_log,
	};
	static struct reading reading = { .file.fd = -1, .contents.file = &reading.file, .process_fd = -1 };

	reading.memory = (struct core_memory){ .head = &reading.head,
		                               .backing = contents_source(&reading.contents),
		                               .by_offset = true };
	return serve(jobs, &reading, CALLS_OF_READER);
}
