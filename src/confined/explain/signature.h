/* The signature, which is the same for the same bug in any build. */
#pragma once

#include "base/text.h"
#include "crash/record.h"
#include "explain/findings.h"

/* The names that stand for the bug, the innermost first. They are printable. */
void signature_frames(const struct findings *findings, struct text_list *ret);
/* Sixteen hexadecimal digits. */
char *signature_make(uint64_t signal_number, char *const *names, size_t count);
/* Gives the record its signature, and the names behind it. The record must have its stack. */
void signature_take(const struct findings *findings, struct record *record);
/* Gives the record the crashed thread's frames, and says of each whether it is the program's own. */
void signature_store_stack(const struct findings *findings, struct record *record);
