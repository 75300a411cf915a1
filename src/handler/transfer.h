/*
 * Sends a core to the storer, piece by piece: from the process's memory, or from the intake. Either way the bytes are
 * those of the kernel's core. A transfer does not fail as a whole. Its result says why it stopped and up to where the
 * core is right, and the outcome is judged from that.
 */
#pragma once

#include "handler/release/early.h"
#include "handler/storer.h"

/* Without a process, a stream passes only once. The parts that a stacks core may need are added to its start's file. */
struct stream_parts {
	struct ranges wanted;
	uint64_t seen_bytes;
};

/* The reader has the stream's start open, and says which they are. Without its answer, none is kept. */
void stream_parts_open(struct stream_parts *parts, struct reader *reader);
/* Reads on until they have all passed, and then cuts them to those that have. */
void stream_parts_finish(struct stream_parts *parts, struct intake *intake);

/* Set the first four members. */
struct transfer {
	struct storer *storer;
	struct early *early;        /* with the intake and the core, whether or not it has taken anything */
	struct stream_parts *parts; /* or NULL */
	enum method method;         /* the storer's; it becomes METHOD_COPY if the transfer has to go on that way */

	struct span new_headers; /* in which the segments end where the memory that is missing starts */
};

/* Both return once the input has been read, so a held process need not wait for the last pieces. */
struct transfer_result transfer_stream(struct transfer *transfer, uint64_t offset);
/* After STOP_MEMORY_UNREADABLE, the stream of a held process can go on where this has stopped. */
struct transfer_result transfer_memory(struct transfer *transfer);
