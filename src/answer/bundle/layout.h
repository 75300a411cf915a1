/* The folder in which gdb finds a crash's binaries: for "debug", and inside a bundle. */
#pragma once

#include "store/corefile/corefile.h"
#include "store/records.h"

#define LAYOUT_EXE "exe"
#define LAYOUT_CORE "core"
#define LAYOUT_SYSROOT "sysroot"     /* the binaries, by their paths */
#define LAYOUT_LIBRARIES "libraries" /* those whose paths are not plain, by their names */
#define LAYOUT_HIDDEN ".debug/"      /* beside a binary without a build ID: its debug file */
#define LAYOUT_RECORD "record.json"
#define LAYOUT_ERROR_REPORT "hs_err.log"
#define LAYOUT_MAX_FILES 16384

/* Whether a bundle can have a file at this path below its folder. Such a path cannot lead out of the folder. */
static inline bool layout_has_path(const char *path)
{
	if (strstr(path, "/../") || strlen(path) >= PATH_MAX)
		return false;
	return streq(path, LAYOUT_CORE) || streq(path, LAYOUT_EXE) || streq(path, LAYOUT_RECORD) ||
	       streq(path, LAYOUT_ERROR_REPORT) || text_after(path, LAYOUT_SYSROOT "/") ||
	       text_after(path, LAYOUT_LIBRARIES "/") || streq(path, LAYOUT_EXE ".dwp") ||
	       text_after(path, LAYOUT_HIDDEN);
}

struct placement {
	int fd;     /* several places may hold the same one */
	char *path; /* below the folder, and free of ".." */
};

struct layout {
	struct placement *items;
	size_t count;
	int *fds;
	size_t fd_count;
	size_t missing; /* binaries that were not kept */
	bool has_exe;
	struct text_list debug_files; /* their paths below the sysroot */
};

enum layout_use {
	LAYOUT_FOR_DEBUGGER,
	LAYOUT_FOR_BUNDLE, /* which gets only the debug files of the binaries that the trace names */
};

/* A damaged core only lacks some places. It fails if the reader does. */
int layout_make(struct layout *layout, const struct store *store, const struct record *record, struct corefile *core,
                const struct settings *settings, enum layout_use use);
void layout_free(struct layout *layout);
/* gdb's commands, which hold nothing that the crashed process chose. folder is "", or ends with a slash. */
char *layout_gdbinit(const char *folder, bool has_exe);
