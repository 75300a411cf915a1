/* A record as JSON. No other folder reads or writes that. */
#pragma once

#include "crash/record.h"

enum record_part {
	RECORD_WHOLE,
	RECORD_BRIEF,   /* without the binaries and the trace, and several times as fast */
	RECORD_SUMMARY, /* brief, but with the file of each binary and debug file that it needs, all as binaries */
};

enum record_style {
	RECORD_FOR_STORE,
	RECORD_FOR_BUNDLE,
	RECORD_FOR_HOOK,     /* one line */
	RECORD_FOR_LISTING,  /* one line of ASCII, which is safe on a terminal */
	RECORD_FOR_TERMINAL, /* the same, indented */
};

/*
 * It may change the text. -EBADMSG if that is no record with this ID, or with any for NULL; -EPROTONOSUPPORT if
 * its format is newer.
 */
int record_parse(char *text, size_t length, const char *id, enum record_part part, struct record **ret);
/* Without a final line break. */
char *record_format(const struct record *record, enum record_style style) __attribute__((returns_nonnull));
/* Takes the JSON of an ELF package note, in place of what the package held. */
void package_take(struct json_t *object, struct package *package);
