/* JSON objects, read and written so that a missing field, or one of the wrong type, does no harm. */
#pragma once

#include <jansson.h>

#include "base/base.h"

#define AUTO_JSON AUTO(json_decrefp)

/* "" when there is no such string. */
const char *object_text(const json_t *object, const char *key) __attribute__((returns_nonnull));
uint64_t object_number(const json_t *object, const char *key, uint64_t fallback);
/* The object under key, which is made if need be. */
json_t *object_child(json_t *object, const char *key);

/* Bytes that are not UTF-8 are escaped. NULL and UNKNOWN become null. */
json_t *value_from_text(const char *text);
json_t *value_from_number(uint64_t number);
void object_set_text(json_t *object, const char *key, const char *text);
void object_set_number(json_t *object, const char *key, uint64_t number);

/* -EBADMSG if the file holds no object, -EFBIG past max_bytes. */
int object_read(int fd, size_t max_bytes, json_t **ret);
/* Indented, and in ASCII, so that it is safe on a terminal. */
void object_print(const json_t *value, FILE *out);
