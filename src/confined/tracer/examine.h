/*
 * The whole examination of one crash. The image joins the core with the binaries (image.h). Each thread is unwound, by
 * tables where there are any and else by guesses that are marked as such (unwind.h, guess.h). The runtimes then say why
 * the crashed thread died. Nothing here has privileges, and the result is only data.
 */
#pragma once

#include "crash/record.h"
#include "explain/findings.h"
#include "tracer/image.h"

/* error_report is a JVM's, or "". A snapshot's record gets its activities. */
int examine(struct image *image, struct record *record, const char *error_report, struct findings *ret);
