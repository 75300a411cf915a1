/* Which memory goes into a stacks core. */
#pragma once

#include "elfcore/stacks.h"

/* Chooses the memory. */
void stacks_select(struct stacks *stacks);
/* Chooses most of it from the headers and notes alone, for when the memory has yet to arrive. */
void stacks_select_by_notes(struct stacks *stacks);
