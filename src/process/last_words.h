/* What a process wrote to files before it died. They are read with its user's rights, and never waited for long. */
#pragma once

#include "process/process.h"

#define ERROR_REPORT_MAX_BYTES (4 * MIB)

struct file_rights {
	uid_t uid;
	gid_t gid;
};

/*
 * The last whole lines of its stderr, if that is a regular file. These three take CAP_SETUID, and give NULL
 * for none.
 */
char *process_read_last_output(const struct process *process, struct file_rights rights, size_t max_bytes);
/* The hs_err file at the path that a JVM was to write it to. inner_pid is the PID by which it knows itself. */
char *process_read_error_report(const struct process *process, struct file_rights rights, uint64_t inner_pid);
/* The name of any process, if that user may see it. */
char *process_read_name_as(struct file_rights rights, uint64_t pid);
/* Whether its stderr is a socket, as the journal's is. */
bool process_writes_to_socket(const struct process *process);

/* Cuts a text of so many bytes to its last lines that fit, and makes blanks of its NULs. */
void text_keep_last_lines(char *text, size_t length, size_t max_bytes);
