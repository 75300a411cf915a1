/*
 * Entries in the journal. Each MESSAGE_ID is stable, and has a text in the catalog. No entry is waited for, since
 * journald may be what has crashed.
 */
#pragma once

#include "crash/record.h"

#define MESSAGE_STARTED "3f0c6a1d8b7e4c59a2d4e67b91c05f38"
#define MESSAGE_OUTCOME "b85e2c47d9a34f06913c7fa0e4d26b15"
#define MESSAGE_TRACE "9a4e71c2d05b4f83b6e1c7a85d3f20e9"
#define MESSAGE_SNAPSHOT "d27a90c4e1b64f5c8b3f6a0e95c7d412"
#define MESSAGE_OOM "58c1e7b39f0a4d2e96b4d8a17c3e5f60"
#define MESSAGE_PATTERN_TAKEN "6d19f4b3a07c48e2bc58d3e1f7a9024c"
/* systemd-coredump's, on which coredumpctl selects. */
#define MESSAGE_COREDUMP "fc2e22bc6ee647b6b90729ab34a250b1"

/* A text that is NULL is left out. */
void entry_add_text(struct text_list *fields, const char *name, const char *text);
void entry_add_own_fields(struct text_list *fields, const char *message_id, const struct record *record);
/* "billing.py[4711] of billing.service crashed (SIGSEGV)" */
char *entry_headline(const struct record *record);

void entry_started(const struct record *record);
/* The record has the paths of its files, as crash_with_paths() gives them. */
void entry_outcome(const struct record *record);
/* Not even a record could be saved. */
void entry_lost(const struct record *record, const char *cause);
