/*
 * The executables and libraries that crashes ran, each stored once, so that a trace and a debugger still work after an
 * upgrade. A wrong binary would give wrong frames. So a file is kept only if it is proved to be the one that ran, and
 * the record says why any other was not. The handler proves that by the process (process/modules.h); without the
 * process, by_path.h goes by the build ID.
 *
 * A copy is dropped if the file's size or times have changed by its end. A library that has changed since the process
 * started is checked against its memory. Two kinds are copied before the process goes: a command's executable, which
 * its caller may overwrite, and a file whose filesystem may be unmounted. A service waits at most a second for those.
 * Without the process, a library that was overwritten in place before the crash cannot be noticed.
 */
#pragma once

#include <stdatomic.h>

#include "crash/handover.h"
#include "process/modules.h"
#include "store/records.h"

#define BINARY_MAX_BYTES (8 * GIB)

#define BINARY_OVERWRITTEN_TEXT "The file changed while the process ran, so it may not be the one that was loaded"

enum binary_status {
	BINARY_OK,
	BINARY_NOT_ELF, /* such as a JIT's code cache; the record does not list it */
	BINARY_CHANGED_WHILE_RUNNING,
	BINARY_CHANGED_SINCE,
	BINARY_UNPROVED,
	BINARY_NOT_THE_CORES, /* it was given for an import */
	BINARY_NO_ANSWER,
	BINARY_NO_ROOM,
	BINARY_TOO_LARGE,
	BINARY_TOO_MANY,
	BINARY_FAILED,
};

struct binary_result {
	enum binary_status status;
	int error;  /* of BINARY_FAILED */
	char *name; /* in the store */
};

/* A file that is to be kept. */
struct original {
	int fd;
	struct file_stamp stamp;
	uid_t allowed_user;
	bool trusts_stamp;                 /* it is the kernel's own, and no server has made it up */
	void (*note_read)(bool has_begun); /* is told before and after each read; or NULL */
};

/* Keeps the file if its stamp still holds afterwards. Nobody removes it while this store handle is open. */
struct binary_result binary_copy(struct store *store, struct original *original);
/* Makes a copy durable, which has to come before a record names it. The original need no longer be open. */
void binary_settle(const struct store *store, const struct original *original, struct binary_result *result);
/* Both. */
struct binary_result binary_store(struct store *store, int fd, const struct file_stamp *stamp, uid_t allowed_user);
/* Takes the result's name. */
void binary_add_to_record(struct record *record, const char *path, struct range memory, struct binary_result *result);
/* Opens the kept file. */
int binary_open(const struct store *store, const struct binary *binary);
