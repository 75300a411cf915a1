/* Reads a core's memory from the process itself. The stream is left unread past the notes. */
#pragma once

#include "transfer/origin.h"
#include "transfer/result.h"
#include "writer/writer.h"

/*
 * Both release the process, unless they stop with STOP_MEMORY_UNREADABLE, after which the stream may do better.
 * The first uses several threads, and releases early if the origin permits that.
 */
struct transfer_result direct_copy(const struct core_origin *origin, struct writer *file, uint64_t touched_bytes);
struct transfer_result direct_copy_in_order(const struct core_origin *origin, struct sink sink);
