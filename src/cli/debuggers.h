/* Runs a debugger on a folder that is laid out as a bundle is. None may run anything that the binaries bring. */
#pragma once

#include <stdbool.h>

bool debugger_is_known(const char *name);
/* passed_on ends with NULL. Gives an exit status. */
int debugger_run(const char *name, const char *folder, bool has_servers, char **passed_on);
