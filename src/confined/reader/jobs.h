/*
 * corecatch-reader interprets one crash's core, script and logs for the handler, the daemon or a command. It is on the
 * way of every hold, so it links few libraries, and starts in about a millisecond. boundary/protocol.h lists its jobs.
 */
#pragma once

#include "contents/contents.h"
#include "elfcore/redact.h"
#include "elfcore/stacks.h"
#include "sandbox/serve.h"

/* What the reader keeps from one job to the next. */
struct reading {
	/* The core is either a file or the start of a stream. */
	struct corefile file;
	struct contents contents;
	int stream_fd;
	uint8_t *start;
	size_t start_bytes;
	int read_error;

	struct core_head head;
	struct core_notes notes;
	struct core_summary summary;
	struct core_memory memory; /* of the file */

	/* For the stacks core. */
	struct ranges parts; /* of the stream */
	int process_fd;
	struct ranges unreadable; /* in the process */
	uint64_t page_address;    /* of the last page that a short read has needed, or 0 */
	uint8_t page[BLOCK_BYTES];
	struct core_memory stacks_memory;
	struct redaction redaction;
	struct stacks stacks;
};

/* The ranges that a request brings. They stay the request's. */
static inline struct ranges ranges_of(const struct message *request)
{
	return (struct ranges){ .items = (struct range *)request->bytes,
		                .count = request->header.length / sizeof(struct range) };
}

/* facts.c */
job_function job_open_file, job_open_stream, job_leave_out;
/* files.c */
job_function job_mapped_files, job_link_map, job_first_page, job_build_id, job_rank, job_memory;
/* stacks.c */
job_function job_wanted_parts, job_choose_stacks, job_write_stacks;
/* python.c. The process's memory includes what no core has, such as the tables of its symbols. */
/* process is its living memory, or NULL. Gives a hash of the crashed thread's frames, or 0. */
uint64_t stacks_add_python_frames(struct stacks *stacks, const struct source *process);
job_function job_compress, job_compare, job_extract;
/* texts.c */
job_function job_operand, job_error_file, job_first_folder, job_container_name, job_script_ends_with, job_report_is_of,
	job_pod_log, job_log_excerpt;
