/*
 * The intake is where a core comes from: the kernel's pipe or socket, or a file. It has two parts. Its start lies in a
 * file, and can be read in any order and shown to the reader. The rest is a stream, which passes only once. A core file
 * is all start, and so is a stream that has been taken into memory to its end.
 *
 * Reads give a count, 0 at the end, or -errno. Once MaxHold or MaxStall has passed, a stream gives 0.
 */
#pragma once

#include "base/range.h"
#include "boundary/core.h"
#include "config/settings.h"
#include "handler/watchdog.h"

struct intake {
	int fd;        /* of the stream; -1 for a file */
	bool can_hold; /* a crashed process may be waiting behind it */
	bool is_socket;
	struct watchdog watchdog;

	int start_fd;
	uint64_t start_bytes;
	bool is_whole; /* nothing follows the start */
	int error;     /* with which bytes were lost on their way into the start */

	/* By the sender's offsets: how much of the stream has passed, and the ranges that are passed over. */
	uint64_t passed_bytes;
	struct ranges left_out;
	size_t next_left_out;
	uint64_t skipped_bytes;
};

/* The intake must not be moved afterwards. start_usec is the monotonic time at which the hold began. */
void intake_open(struct intake *intake, int fd, uint64_t start_usec);
/* The same for a connection on which the kernel, or a holder of ours, sends a core. */
void intake_open_socket(struct intake *intake, int fd, uint64_t start_usec);
void intake_close(struct intake *intake);

/* Reads on until the start is this long, and says whether it is. timeout_usec may be UNLIMITED. */
bool intake_read_start(struct intake *intake, uint64_t length, uint64_t timeout_usec);
/* Shows the reader the core's headers and notes. If it finds that all the notes are there, they lie in the start. */
int intake_ask_facts(struct intake *intake, struct reader *reader, struct core_facts *ret);

/* Past the start, an offset must not lie before that of an earlier read. */
ssize_t intake_read(struct intake *intake, void *buffer, size_t length, uint64_t offset);
/* The same, but it moves the bytes into a pipe that has room, and does not copy them. */
ssize_t intake_splice(struct intake *intake, int pipe_fd, size_t length, uint64_t offset);
/* The first offset from this one on that is in no hole of the start. */
uint64_t intake_skip_hole(const struct intake *intake, uint64_t offset);
/* How much of the start is no hole. */
uint64_t intake_data_bytes(const struct intake *intake);

/* From now on the stream reads as if these ranges, which are in order and past the start, were not in it. */
void intake_leave_out(struct intake *intake, const struct ranges *ranges);

/* Lets the sender run ahead. A small core then fits whole and its process is gone, so /proc has to be read first. */
void intake_enlarge_buffer(const struct intake *intake);
/* Whether the process stays held as long as nothing more is read, which it does not if the rest fits in a buffer. */
bool intake_will_hold(const struct intake *intake, uint64_t core_bytes);
bool intake_is_held(const struct intake *intake);
/* Lets the process go, and stops keeping MaxHold and MaxStall. Gives how long the process was held. */
uint64_t intake_release(struct intake *intake);

/* For work that reads nothing from the intake, but must not count as a stall. */
void intake_note_progress(struct intake *intake);
/* STOP_NONE while there is time left. */
enum stop intake_expiry(const struct intake *intake);
