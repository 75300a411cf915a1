/* What the front and the watcher share. */
#pragma once

#include "cli/watch/stop_order.h"
#include "cli/watch/watch.h"

/* What the command inherits, although we have changed it for ourselves. */
struct inheritance {
	sigset_t blocked;
	struct sigaction on_child;
};

/* From the front to the watcher, which answers once, with the command's wait status. */
struct passed_signal {
	int number;
	pid_t sender;
};

/* All signals are blocked. */
void watcher_run(const struct watch_options *options, const struct inheritance *inheritance, int front_fd,
                 struct stop_order *stop_order);

/* A pipe's other end must see when the command closes it. So this closes all but stderr and two more descriptors. */
void leave_files_to_command(int kept_fd, int other_kept_fd);
