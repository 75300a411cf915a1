/* Reads a core's memory from the process itself. The stream is left unread past the notes. */
#pragma once

#include "handler/transfer/origin.h"
#include "store/writer.h"

/* A capture compresses only when it has to, and then as fast as it can. */
#define LEVEL_IN_CAPTURE 1

/*
 * Both let a held process go, unless they stop with STOP_MEMORY_UNREADABLE, after which the stream may do better. Nor
 * does the first if it may yield to compression, and stops with STOP_DISK_IS_SLOW. It uses several threads.
 */
struct transfer_result direct_copy(const struct core_origin *origin, struct writer *file, uint64_t touched_bytes,
                                   bool may_yield_to_compression);
struct transfer_result direct_copy_in_order(const struct core_origin *origin, struct sink sink);
