/*
 * Many programs print a report of a known form before they abort. This finds it: in the last output, if that is proved
 * to be the process's own (printed.h), and otherwise in the process's memory, where it was put together.
 */
#pragma once

#include "runtime/printed.h"

struct report_form {
	const char *mark;    /* a plain part of the report's first line */
	const char *pattern; /* an extended regular expression for that line, whose last group is the message. If that
	                        is empty, the next line is */
	/* What stands before and behind the ID of the process or the thread on that line, if it has one. */
	const char *before_id, *after_id;
	const char *library, *variable; /* that points to the report, if there is one */
	bool starts_with_place;         /* "FILE:LINE:COLUMN", which the reporter has been given */
};

struct report {
	char *message; /* NULL if none was found */
	char *rest;    /* the lines behind it */
};

/* The caller has seen from the frames that the process has made such a report. */
struct report report_find(const struct scene *scene, const struct report_form *form);
void report_free(struct report *report);
/* Whether a text that is too long to be there by chance lies in the heap. That takes the full core. */
bool heap_has_text(const struct scene *scene, const char *text);
