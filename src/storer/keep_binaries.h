/*
 * Keeps the executable and the libraries of a crashed process. Once a held process has gone, none of its files may be
 * open here, or its caller could not unmount them. So those that are not on the root filesystem are kept during the
 * hold, and so is the executable of a command, which its caller may overwrite next. The rest waits until afterwards.
 */
#pragma once

#include "handler/facts.h"
#include "store/binaries.h"
#include "store/writer.h"

/* Set the first four members, and zero the rest. */
struct keeper {
	const struct facts *facts;
	struct modules *modules;     /* their files are closed as they are kept */
	struct modules *debug_files; /* of its container; they may be large, so they always wait */
	struct record *record;

	struct store *store; /* a handle of its own, since the core's writer may be open on the other */
	struct kept_module *
		*queue; /* the modules in the order in which they are kept, and the debug files, up to a NULL */
	struct kept_module **by_address;
};

/* dump is the crash's stacks core or its core. If it is there yet, it tells which of too many binaries come first. */
void keeper_keep_during_hold(struct keeper *keeper, struct intake *intake, const struct writer *dump);
/* Keeps the rest, and adds all to the record. */
void keeper_finish(struct keeper *keeper, const struct writer *dump);
/* From now on, only the saved record keeps the files from being removed. */
void keeper_close(struct keeper *keeper);
