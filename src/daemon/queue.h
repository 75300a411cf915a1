/* The crashes that wait for one step. Users take turns, and so do each user's services. */
#pragma once

#include "base/json.h"
#include "daemon/steps.h"

struct queue {
	json_t *waiting; /* by ID: [when it is due, its user, its user and service] */
	json_t *tried;   /* by ID: when it last started, in this pass */
	json_t *turns;   /* by user, and by user and service: the number of its last turn */
	uint64_t turn_count;
};

struct queue_entry {
	const char *id; /* NULL for none */
	uint64_t due_usec;
	const char *service; /* with its user */
};

void queue_init(struct queue *queue);
/* With NEVER, it takes the crash out, and record may be NULL. */
void queue_set(struct queue *queue, const char *id, const struct record *record, uint64_t due_usec);
/* Of those that are due and accepted, the one whose turn it is. next_usec is lowered to when another will be due. */
struct queue_entry queue_next(struct queue *queue, uint64_t now_usec,
                              bool (*accepts)(struct queue_entry entry, const void *context), const void *context,
                              uint64_t *next_usec);
/* Notes that the crash's work starts. */
void queue_take_turn(struct queue *queue, const char *id, uint64_t now_usec);
void queue_free(struct queue *queue);
