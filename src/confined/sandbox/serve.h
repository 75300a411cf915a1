/* The reader's side of boundary/protocol.h: it confines itself, and then does one job after another. */
#pragma once

#include "base/stream.h"
#include "boundary/message.h"
#include "sandbox/sandbox.h"

/* What a job gives beside its result. The parts may point into owned, which is freed once they have been sent. */
struct reply {
	uint64_t numbers[2];
	struct span parts[MESSAGE_MAX_PARTS];
	void *owned;
};

/* Gives 0 or -errno. It may take descriptors and bytes out of the request. */
typedef int job_function(void *state, struct message *request, struct reply *reply);

/* A program's main(). The jobs are by their kinds, with NULL for those that it does not do. */
int serve(job_function *const jobs[JOB_COUNT], void *state, unsigned calls);

/* These go to the privileged side during a job. */
int say(enum message_kind kind, uint64_t first, uint64_t second, struct span bytes);
struct sink sink_of_pieces(void);
struct progress progress_of_job(void);
int say_and_wait(enum message_kind kind, uint64_t first, uint64_t second);
/* Has the reply give this text, which it takes over. */
void reply_with_text(struct reply *reply, char *text);
