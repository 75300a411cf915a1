/*
 * The executable and the libraries of a crashed process, on their way to the storer. Most can be kept at any time. But
 * the caller of a command may overwrite its executable next, and anyone may unmount a filesystem that only the process
 * had in use. Such a file is urgent: the process waits until it is safe, and closed.
 */
#pragma once

#include "handler/storer.h"

struct process_files {
	struct modules modules;
	struct modules debug_files; /* of its container; they may be large, and are never urgent */
	struct module_proof *proofs;
	bool *is_urgent; /* for each module */
	/* How long the process waits for a storer that has stopped reading them. 0 if none is urgent. */
	uint64_t patience_usec;
};

/* Both need the process to be held. */
void process_files_open(struct process_files *files, const struct process *process);
void process_files_find_urgent(struct process_files *files, const struct process *process, bool is_service);
/*
 * Starts the storer with them, and closes them here. Of more than BINARIES_MAX, those come first that the stacks run
 * through. stacks_fd may be -1.
 */
void process_files_hand_over(struct process_files *files, struct storer *storer, struct handed_setup setup,
                             struct reader *reader, int stacks_fd);
void process_files_close(struct process_files *files);
