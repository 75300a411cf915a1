/*
 * Production binaries are often stripped, and their names, lines and variables lie in debug files. This folder finds
 * those for a crash: for the tracer, which may open nothing, and for a debugger or a bundle.
 *
 * A wrong debug file would give wrong names. So one counts only if it has the binary's build ID, or without that the
 * checksum that the binary names. A packer reads those. A path that a binary has chosen is opened as the user who
 * crashed.
 */
#pragma once

#include "answer/symbols/search.h"
#include "store/by_path.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"
#define SPLIT_FILES_MAX 256 /* of one binary */

enum debug_kind {
	DEBUG_FILE,    /* the binary's own */
	DEBUG_SHARED,  /* what dwz has moved out of that */
	DEBUG_PACKAGE, /* a .dwp file */
	DEBUG_SPLIT,   /* a .dwo file */
};

struct debug_file {
	enum debug_kind kind;
	int fd;
	char *path;        /* at which a debugger looks for it, wherever it was found */
	const char *asked; /* of DEBUG_SPLIT: the entry of the binary's split_files */
};

struct binary_files {
	const struct binary *binary;
	int fd; /* or -errno */
	struct binary_facts facts;
	bool has_lines;
	char *lacking_id; /* the build ID of a file that it lacks, and that a server may have */
	struct debug_file *debug_files;
	size_t debug_file_count;
};

/* One item for each of the record's binaries, which it points to. */
struct crash_symbols {
	struct binary_files *items;
	size_t count;
};

/* Opens the binaries and their debug files. It asks no server. */
void symbols_open(struct crash_symbols *ret, struct symbol_search *search, const struct core_view *view);
void symbols_close(struct crash_symbols *symbols);
