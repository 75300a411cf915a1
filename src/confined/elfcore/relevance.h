/* Which of a process's files matter most for a trace, for when not all of them can be kept. */
#pragma once

#include "elfcore/stacks.h"

/*
 * files are the memory of each file, in order of address. Gives their indexes, the most relevant first: the program,
 * what the crashed thread's registers and stack point into, what the other threads' do, and then the rest.
 */
size_t *files_by_relevance(const struct stacks *stacks, const struct ranges *files);
