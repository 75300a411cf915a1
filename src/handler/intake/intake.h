/*
 * The intake is where a core comes from: the kernel's pipe or socket, or a file. It can be read, asked whether the
 * crashed process is still held, and released. Nothing outside this folder knows which kind it is.
 *
 * Reads give a count, 0 at the end, or -errno. Once MaxHold or MaxStall has passed, they give 0.
 */
#pragma once

#include "base/range.h"
#include "base/stream.h"
#include "config/settings.h"
#include "handler/intake/watchdog.h"

struct intake {
	const struct intake_kind *kind;
	int fd;
	struct watchdog watchdog;

	/* The start of a stream is kept in memory, so that the reader can be shown it before it is stored. It never
	 * moves. */
	uint8_t *start;
	size_t start_bytes;

	/* What a stream passes over, by the sender's offsets. */
	struct ranges left_out;
	size_t next_left_out;
	uint64_t skipped_bytes;

	uint64_t file_bytes;  /* of a file */
	int relay_fds[2];     /* of a stream that is being spliced */
	size_t relayed_bytes; /* that wait in the relay */
};

/* The intake must not be moved afterwards. start_usec is the monotonic time at which the hold began. */
void intake_open(struct intake *intake, int fd, uint64_t start_usec);
/* The same for a connection on which socket_ask_for_core() has been called. */
void intake_open_socket(struct intake *intake, int fd, uint64_t start_usec);
void intake_close(struct intake *intake);

/* Whether it can be read in any order, and again. */
bool intake_can_seek(const struct intake *intake);
bool intake_can_splice(const struct intake *intake);
/* Reads on until a stream's start is this long, and says whether it is. timeout_usec may be UNLIMITED. */
bool intake_read_start(struct intake *intake, uint64_t length, uint64_t timeout_usec);
/* Past a stream's start, offset has to be where the last read ended. */
ssize_t intake_read(struct intake *intake, void *buffer, size_t length, uint64_t offset);
/* The next range from the offset on that may hold data. It is empty, and lies at the end, if there is none. */
struct range intake_next_data(const struct intake *intake, uint64_t offset);

/* From now on a stream reads as if these ranges, which are in order and past its start, were not in it. */
void intake_leave_out(struct intake *intake, const struct ranges *ranges);
uint64_t intake_left_out_bytes(const struct intake *intake);

/* Lets the sender run ahead. A small core then fits whole and its process is gone, so /proc has to be read first. */
void intake_enlarge_buffer(const struct intake *intake);
/* Gets up to length bytes ready for intake_splice(). Whatever fails, intake_read() can go on from there. */
ssize_t intake_prepare_splice(struct intake *intake, uint64_t offset, size_t length);
/* Moves bytes that are ready to the same offset of a file, without copying them. */
ssize_t intake_splice(struct intake *intake, int file_fd, uint64_t offset, size_t length);

/* Whether a crashed process can be waiting behind it. */
bool intake_can_hold(const struct intake *intake);
/* Whether the process stays held as long as nothing more is read, which it does not if the rest fits in a buffer. */
bool intake_will_hold(const struct intake *intake, uint64_t core_bytes);
bool intake_is_held(const struct intake *intake);
/* Lets the process go. Only the first call counts. */
void intake_release(struct intake *intake);
/* Releases it, stops keeping MaxHold and MaxStall, and gives how long the process was held. */
uint64_t intake_finish(struct intake *intake);

void intake_set_limits(struct intake *intake, const struct settings *settings);
/* For work that reads nothing from the intake, but must not count as a stall. */
void intake_note_progress(struct intake *intake);
enum expiry intake_expiry(const struct intake *intake);
