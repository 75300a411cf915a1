/*
 * Starts a reader, and gives it jobs. A reader that dies, hangs or says what it must not is ended, and that job and all
 * later ones give READER_FAILED. Nothing that it does can make a caller wait past its patience, or take in more bytes
 * than the request allows.
 *
 * During a hold a reader gets 5 s, or half of MaxHold or MaxStall if that is less. Time that it waits for a CPU does
 * not count, unless one job then takes three quarters of MaxStall. After a failure the handler stores the kernel's
 * stream whole, and has a new reader look at the file. If that one fails too, the core stays as truncated, because
 * nobody could check it. The daemon makes the missing stacks core later, and a crash that was to keep only its stacks
 * keeps only its record.
 */
#pragma once

#include "base/stream.h"
#include "boundary/message.h"

#define READER_FAILED (-ECHILD)
#define READER_PATIENCE_USEC MINUTE

struct reader {
	const char *program;
	bool uses_network; /* it then gets our settings for proxies */
	/* For all its jobs together. Its own work and its sleep count, but not the time that it waits for a CPU. */
	uint64_t patience_usec;
	uint64_t max_job_usec; /* for each job, by the clock */
	char *failure;         /* such as "corecatch-reader was killed by SIGKILL" */

	pid_t pid; /* 0 until it has been started */
	int fd, pidfd;
	uint64_t slept_usec, unsampled_usec;
};

/* A static handler lives among another system's libraries, so the programs that it starts are static too. */
#ifndef PROGRAM_SUFFIX
#define PROGRAM_SUFFIX ""
#endif
#define READER_PROGRAM "corecatch-reader" PROGRAM_SUFFIX

#define READER_OF(name, patience) \
	((struct reader){         \
		.program = (name), .patience_usec = (patience), .max_job_usec = UNLIMITED, .fd = -1, .pidfd = -1 })
#define READER_NEW READER_OF(READER_PROGRAM, READER_PATIENCE_USEC)
/* Its input may come from a network, and its output may go there, for as long as its caller cares to wait. */
#define PACKER_NEW READER_OF("corecatch-packer", UNLIMITED)

#define COURIER_NEW(patience)                             \
	((struct reader){ .program = "corecatch-courier", \
	                  .uses_network = true,           \
	                  .patience_usec = (patience),    \
	                  .max_job_usec = UNLIMITED,      \
	                  .fd = -1,                       \
	                  .pidfd = -1 })

struct request {
	enum message_kind job;
	uint64_t numbers[2];
	struct span bytes;
	const struct text_list *texts; /* in their place */
	/* NULL for none. The reader gets the files for reading only, and then the output as it is. */
	const int *file, *second_file, *output;
	bool is_compressed; /* the first file */

	size_t max_reply_bytes;
	/* Pieces are refused unless there is a sink. They must lie below max_output_bytes, and add up to no more. */
	struct sink sink;
	uint64_t max_output_bytes;
	bool is_in_order; /* and without a gap, and the reply's first number is their sum */
	/* Also called while the reader is silent. */
	struct progress progress;
	/* For the other things that the job may say. It gives what a sink gives, and -EPROTO for what is nonsense. */
	int (*take_notice)(void *context, const struct message *notice);
	void *context;
};

/*
 * Starts one of our programs in a process group of its own, and gives a socket that is its stdin and its stdout. It
 * also gets the kept descriptors, under their own numbers. Its stderr is the socket too, unless that is among them.
 */
int program_start(const char *name, char *const *environment, const int *kept_fds, size_t kept_count, pid_t *ret_pid);

/* The first job starts it too. This lets it get ready beside the caller's own work. */
void reader_start(struct reader *reader);
/*
 * Gives the job's own 0 or -errno with its reply, which may be NULL. If the sink, the progress or a notice has stopped
 * the job, it gives what that gave, and the reader is ended.
 */
int reader_ask(struct reader *reader, const struct request *request, struct message *reply);
/* For a job that gives yes or no. A failure counts as no. */
bool reader_says_yes(struct reader *reader, const struct request *request);
/* For a job that gives a text of up to PATH_MAX bytes. NULL if that is empty, and after a failure. */
char *reader_ask_for_text(struct reader *reader, struct request request);
/* Answers a SAY_WANT. */
int reader_go_on(struct reader *reader);
/* Ends it for a reply that cannot be right, and gives READER_FAILED. */
int reader_reject(struct reader *reader);
void reader_close(struct reader *reader);
