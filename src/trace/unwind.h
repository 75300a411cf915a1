/* Unwinds a stacks core with libdw. Only corecatch-tracer links this, and only inside its sandbox. */
#pragma once

#include "base/base.h"

#define TRACE_MAX_THREADS 128

/*
 * request: { "core": FD, "modules": [ { "fd": FD, "path", "memory" } ] }
 * reply:   { "trace": TEXT, "frames": [ NAME ], "modules": [ { "build_id", "package" } ] }
 */
int unwind(const json_t *request, json_t *reply);
