/* Where the kernel put a process's arguments and environment, at the top of its first stack. */
#pragma once

#include "elfcore/stacks.h"

/*
 * Takes the strings of the environment out of the chosen ranges, and those of the arguments too if asked. Copies that
 * the program made of them cannot be found.
 */
void stacks_drop_environment(struct stacks *stacks, bool drops_arguments);
