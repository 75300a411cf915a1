/* The package and the version of a crashed program, from the package manager. */
#pragma once

#include "store/binaries.h"

/* Sets the record's package and version, if the file that is installed at the binary's path is the one that ran. */
void package_ask_manager(const struct store *store, struct record *record, const struct binary *binary);
