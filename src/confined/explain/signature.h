/* The signature, which is the same for the same bug in any build, and the place in the program's own code. */
#pragma once

#include "base/text.h"
#include "crash/record.h"
#include "explain/tracing.h"

/* The names that stand for the bug, the innermost first. They are printable. */
void signature_frames(const struct tracing *tracing, struct text_list *ret);
/* Sixteen hexadecimal digits. */
char *signature_make(uint64_t signal_number, char *const *names, size_t count);
/* The index of the crashed thread's first frame that is the program's own. There must be a stack. */
size_t signature_first_frame(const struct tracing *tracing);
/* Gives the record the crashed thread's frames, and says of each whether it is the program's own. */
void signature_store_stack(const struct tracing *tracing, struct record *record);
/* "price at shop.c:18", for the first frame that is the program's own. NULL if no frame has a name or a module. */
char *location_find(const struct tracing *tracing);
