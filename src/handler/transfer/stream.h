/* The methods that read the whole core from the intake. */
#pragma once

#include "handler/transfer/result.h"
#include "handler/transfer/stacks_from_stream.h"
#include "store/writer.h"

/* From the offset to the end. A file's holes are passed over. stacks may be NULL. */
struct transfer_result stream_copy(struct intake *intake, uint64_t offset, struct sink sink,
                                   struct stacks_from_stream *stacks);
/* After STOP_SPLICE_REFUSED, stream_copy() can go on where this has stopped. */
struct transfer_result stream_splice(struct intake *intake, struct writer *file);
/* Reads on, until the stacks have passed. */
void stream_collect_stacks(struct intake *intake, struct stacks_from_stream *stacks);
