/*
 * The files in which bugs are remembered, one for each user. answer/bug_memory.h writes them. Each is
 *
 *     { "bugs": { KEY: BUG }, "renamed": { an earlier KEY: KEY }, "recent": { a crash: its novelty } }
 *
 * and docs/bugs.md gives the fields of a BUG.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "store/store.h"

/* "SIGNATURE:SERVICE", with a hash of the service. Without a signature, a hash of the service, program and signal. */
char *bug_key_of(const struct record *record);
/* The part of a key that all services with that bug have in common. */
char *bug_signature_in(const char *key);
/* A hash that stands for one bug of one user's service. */
uint64_t bug_hash_of(const struct record *record);

int bug_file_read(const struct store *store, const char *name, json_t **ret);
/* The key under which a bug is kept now, after any retraces. It points into the file, or is the given one. */
const char *bug_file_resolve(const json_t *file, const char *key);
/* NULL if the file has no such bug. */
json_t *bug_file_find(const json_t *file, const char *key);

/* The hash_label() of each bug that is marked known, or fixed without having come back. */
struct map bugs_find_settled(const struct store *store);
