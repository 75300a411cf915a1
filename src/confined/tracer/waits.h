/* What the threads of a snapshot are doing, and which locks in its memory they wait for. */
#pragma once

#include "crash/record.h"
#include "runtime/runtime.h"
#include "tracer/origin.h"

/* Completes the record's activities. Each thread must have its stack among the findings by now. */
void waits_find(struct image *image, const struct threads *threads, const struct findings *findings,
                struct record *record);
