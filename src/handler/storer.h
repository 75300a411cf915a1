/*
 * The handler's end of crash/handover.h. The storer may be stuck on the store for any time, so the handler only ever
 * waits for it on a socket. Once it has failed, every later call does nothing, and gives a reply with that error.
 */
#pragma once

#include "config/config.h"
#include "crash/handover.h"
#include "handler/intake.h"

/*
 * The core travels in pieces, each in a pipe of its own. A splice to a file holds its pipe's lock for the whole write,
 * so the handler fills one while the storer empties the other.
 */
struct piece {
	struct range ranges[PIECE_MAX_RANGES]; /* of the core */
	size_t count;
	uint64_t bytes, max_bytes;
	uint64_t data_end; /* the last range's data goes on up to here */

	/* The ranges' bytes lie one behind the other in either. */
	uint8_t *buffer;
	int pipe_fds[2];
};

/* Start with STORER_NONE, and set the first two members. */
struct storer {
	const struct config *config;
	struct intake *intake;

	pid_t pid; /* 0 until it has been started */
	int fd, urgent_fd;
	bool has_waiting_place;
	struct storer_reply reply; /* the last */
	bool has_failed;

	struct piece pieces[2];
	uint8_t *buffers;
	uint64_t buffer_bytes, sent_count, answered_count;
};

#define STORER_NONE ((struct storer){ .fd = -1, .urgent_fd = -1 })

/* Only the first call counts. Set the setup's reader, flags and file count. paths has one for each file. */
void storer_start(struct storer *storer, struct handed_setup setup, const struct handed_file *files,
                  const struct text_list *paths);
/* Waits until the urgent files are safe, or until no more of them has been read for this long. */
void storer_await_urgent_files(struct storer *storer, uint64_t patience_usec);

/* Sends a message, and waits for its reply. fd may be -1, and ret_fd NULL. */
const struct storer_reply *storer_ask(struct storer *storer, struct message_header header, struct span first,
                                      struct span second, int fd, int *ret_fd);

/* Waits for an empty piece. NULL once the storer takes no more. */
struct piece *storer_next_piece(struct storer *storer);
/* Adds a range whose bytes have been put behind the others. */
void piece_add(struct piece *piece, struct range range);
void storer_send_piece(struct storer *storer, struct piece *piece, bool is_in_pipe);
/* Waits for all the pieces. Unless it says STOP_NONE, none has been written from that offset on. It says that once. */
struct transfer_result storer_settle(struct storer *storer);

/* Waits for it to end. */
void storer_close(struct storer *storer);
