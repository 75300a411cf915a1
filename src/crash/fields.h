/* The tables of fields, which drive reading, writing, freeing, the journal's fields and the check of the docs. */
#pragma once

#include "crash/record.h"

enum field_type {
	FIELD_NUMBER,  /* uint64_t */
	FIELD_SIGNED,  /* int64_t */
	FIELD_TIME,    /* uint64_t microseconds, as "2026-12-25T05:43:35Z" */
	FIELD_ADDRESS, /* uint64_t, as "0x1234" */
	FIELD_RANGE,   /* struct range, as "1000-2000" */
	FIELD_FLAG,    /* bool */
	FIELD_CHOICE,  /* an enum, as one of its names; 0 is not set */
	FIELD_BYTES,   /* char *, with escapes for what is not UTF-8 */
	FIELD_TEXT,    /* char * that is UTF-8 already, as it is */
	FIELD_TEXTS,   /* LIST_OF(char *), each as FIELD_TEXT */
	FIELD_OBJECT,  /* a struct with a table of its own */
	FIELD_LIST,    /* LIST_OF() such structs */
	FIELD_HOOKS,   /* LIST_OF(struct task), as an object by their names */
};

enum field_flags {
	FIELD_ALWAYS = 1,            /* it is written as null or false when it is not set; others are left out */
	FIELD_STAYS = 2,             /* a flag that is written as false once it has been there */
	FIELD_BULKY = 4,             /* it is written last, so that a brief load can stop before it */
	FIELD_IN_JOURNAL = 8,        /* as CORECATCH_NAME */
	FIELD_IN_COREDUMP = 16,      /* as COREDUMP_NAME, for coredumpctl */
	FIELD_ALWAYS_ONCE_DONE = 32, /* of a task: as FIELD_ALWAYS, but only once the task is done */
	FIELD_OF_ANSWER = 64,        /* the tracer sets it */
	FIELD_OF_TRACE = 128,        /* the rest of a trace does */
};

struct field {
	const char *name;
	enum field_type type;
	size_t offset, bytes;
	unsigned flags;
	const char *const *choices;
	const struct field *fields; /* of an object, or of a list's items */
	size_t item_bytes;
};

/* Each ends with a NULL name. */
extern const struct field record_fields[], activity_fields[], binary_fields[], package_fields[], delivery_fields[];

/* Any LIST_OF(), for code that goes by the tables. */
struct __attribute__((may_alias)) any_list {
	void *items;
	size_t count;
	bool is_present;
};

static inline void *field_place(const struct field *field, const void *owner)
{
	return (char *)owner + field->offset;
}

static inline void *list_item(const struct field *field, const struct any_list *list, size_t index)
{
	return (char *)list->items + index * field->item_bytes;
}

/* Marks every field of a zeroed struct as not set. */
void fields_init(const struct field *fields, void *owner);
void fields_free(const struct field *fields, void *owner);
/* Gives a struct that was copied by assignment texts and lists of its own. */
void fields_unshare(const struct field *fields, void *owner);
/* Adds "PREFIXNAME=value" for each field that has the flag and is set. */
void record_add_journal_fields(const struct record *record, enum field_flags flag, const char *prefix,
                               struct text_list *list);
/* Exchanges the fields that have one of the flags. */
void records_swap_fields(struct record *a, struct record *b, unsigned flags);
