/* The daemon's event loop: inotify on the store, signals, and a timer. */
#pragma once

#include "base/base.h"

/* config_path is NULL for the default. With once, it does what is due and returns. */
int daemon_run(const char *config_path, bool once);
