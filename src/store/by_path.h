/* Binaries that are found by the paths in a core's notes, for a crash whose process the handler never saw. */
#pragma once

#include "store/binaries.h"
#include "store/corefile/view.h"

/* Keeps those that are proved to be what ran, and adds all to the record. */
void binaries_keep_by_path(struct store *store, struct record *record, const struct core_view *view);
/* Where a person has said that an imported core's binaries are. */
struct given_binaries {
	int exe_fd;                   /* or -1 */
	int sysroot_fd;               /* the folder that stands for / */
	bool vouches;                 /* that folder was named, so a file without a build ID counts too */
	struct text_list debug_files; /* that a bundle has in that folder */
};
/* Whether the file is the one that the core has at this address, by its build ID or else by its first page. */
bool binary_matches_core(int fd, const struct core_view *view, uint64_t address);
/* Keeps those that match the core, and adds all to the record. */
void binaries_keep_given(struct store *store, struct record *record, const struct core_view *view,
                         struct given_binaries given);
/* Adds them to the record, and keeps none. */
void binaries_list_by_path(struct record *record, const struct core_view *view);
/* Opens the kept file, or failing that, the file at its path, if that is proved to be the one that ran. */
int binary_open_or_find(const struct store *store, const struct record *record, const struct core_view *view,
                        const struct binary *binary);
/* For any path that the crashed process, or a binary of it, has chosen. */
int open_as_crashed_user(const struct record *record, const char *path);
