/* Unwinds a stacks core with libdw. Only corecatch-tracer links this, and only inside its sandbox. */
#pragma once

#include "json/object.h"

#define TRACE_MAX_THREADS 128

/*
 * request: { "core": FD, "modules": [ { "fd": FD, "path", "start" } ] }
 * reply:   { "trace": TEXT, "frames": [ NAME ], "modules": [ { "build_id", "package": TEXT } ] }
 */
int unwind(const json_t *request, json_t *reply);
