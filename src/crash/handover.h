/*
 * What the handler hands to corecatch-storer, in messages as in boundary/message.h on the storer's stdin. The storer
 * asks for nothing. It answers each message but the first with a storer_reply, in which the handler checks all that it
 * uses. A crash takes these messages in their order:
 *
 *   HAND_SETUP    handed_setup; a handed_file for each; the texts: Directory, ReaderGroup, each file's path, the config
 *   HAND_CRASH    handed_crash; the texts: the record, a JVM's report; perhaps the stacks core -> the plan
 *   HAND_PIECE    up to where data will follow; ranges of the core; a pipe with their bytes -> any failure so far
 *   HAND_END      whether the core's file is wanted; transfer_result; new headers -> that file, if it is kept
 *   HAND_FINISH   as HAND_CRASH, with what has become known since -> whether the record was saved
 *
 * The three in the middle are left out if the plan keeps no core. A trial has only the first and the last.
 */
#pragma once

#include "boundary/message.h"
#include "boundary/reader.h"
#include "crash/outcome.h"
#include "process/modules.h"

#define STORER_PROGRAM "corecatch-storer" PROGRAM_SUFFIX
#define BINARIES_MAX 1024 /* that are kept of one crash */
#define TOO_MANY_FILES (-E2BIG)
#define PIECE_MAX_RANGES 256

enum handover_kind {
	HAND_SETUP = 1000,
	HAND_CRASH,
	HAND_PIECE,
	HAND_END,
	HAND_FINISH,
	HAND_REPLY,
};

struct handed_setup {
	unsigned log_targets, suspended_limits;
	uid_t allowed_user;
	bool is_ordered; /* by a command, which then tells how it went */
	bool is_trial;   /* of "register --verify" */
	uint64_t max_dirty_bytes;
	size_t file_count;
	/* A pipe that gets a byte now and then while the urgent files are kept, and is closed once they are. Or -1. */
	int urgent_fd;
};

/* A binary or a debug file. The storer inherits the descriptor, under the same number. */
struct handed_file {
	int fd;              /* with O_PATH; or -errno */
	struct range memory; /* empty for a debug file */
	struct module_proof proof;
	bool is_urgent; /* it may be overwritten or unmounted as soon as the process has gone */
	bool may_hang;  /* as on FUSE or a network */
};

struct handed_crash {
	struct situation situation; /* its pointers mean nothing here */
	uint64_t keep, core_limit;  /* of the settings, which a command's order overrides */
	bool has_process;           /* whose files they are */
	bool is_held;               /* until its core has been written */
	bool has_start_entry;       /* in the journal */

	enum head_status head_status;
	bool is_unread, has_notes;
	uint64_t system_call;
	int stacks_error; /* why there are none, or 0 */
};

struct storer_reply {
	int error; /* with which the record could not be saved; the text then says why */
	bool has_record, has_core;
	enum keep keep;
	enum method method;
	struct transfer_result failure;
	char id[128], text[PATH_MAX];
};
