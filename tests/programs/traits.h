/* Kinds of memory and of other state that the crasher can take on before it crashes. */
#pragma once

#include <stdbool.h>

/* word is NAME or NAME=VALUE. False if there is no such trait. */
bool trait_apply(const char *word);
/* Memory that the crashing function is to have a pointer to. */
extern void *trait_in_use;
