/* Reads a shell script far enough to tell a wrapper, whose last step is a program, from a script that goes on. */
#pragma once

#include "base/text.h"

/* Whether the script's last command runs a program by one of these names, and no other can. In doubt it says no. */
bool script_ends_with(const char *script, const struct text_list *names);
