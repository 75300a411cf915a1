/*
 * What a process wrote to files before it died. They are read with its user's rights, and never waited for long.
 *
 * A process may hold a file open for writing that its user may not read. So each is read in a child that has only that
 * user's UID and GID, gets a second, and reads nothing but regular files.
 */
#pragma once

#include "boundary/reader.h"
#include "process/as_user.h"
#include "process/process.h"

#define ERROR_REPORT_MAX_BYTES (4 * MIB)
/* In a snapshot, the dump of a JVM's threads takes the place of that report, under this title. */
#define THREAD_DUMP_TITLE "Thread dump"
/* A process's start and a file's times are both rounded down to a tick. */
#define START_TICK_USEC (20 * MSEC)

/*
 * The last whole lines of its stderr, if that is a regular file. These five give NULL for none.
 */
char *process_read_last_output(const struct process *process, struct file_rights rights, size_t max_bytes);
/* The hs_err file at the path that a JVM was to write it to. inner_pid is the PID by which it knows itself. */
char *process_read_error_report(const struct process *process, struct file_rights rights, uint64_t inner_pid,
                                struct reader *reader);
/* See script_identify(). The path is absolute, and as the process sees it. */
char *process_read_script_id(const struct process *process, struct file_rights rights, const char *path);
/* The whole path of a file that was named when the process started: in its present folder, or in that of PWD. */
char *process_find_started_file(const struct process *process, struct reader *reader, const char *path);
/* The name of any process, if that user may see it. */
char *process_read_name_as(struct file_rights rights, uint64_t pid);
/* Whether its stderr is a socket, as the journal's is. */
bool process_writes_to_socket(const struct process *process);

/*
 * A script has no build ID, so a hash of it tells one of its versions from another. NULL if it cannot be read, or was
 * written after that real time, and so may not be what ran.
 */
char *script_identify(int fd, uint64_t started_usec);
/* Cuts a text of so many bytes to its last lines that fit, and makes blanks of its NULs. */
void text_keep_last_lines(char *text, size_t length, size_t max_bytes);
/* How much of a log to read, of which max_bytes will be kept. A runtime that aborts may write a long report. */
size_t last_output_reach(uint64_t signal_number, size_t max_bytes);
/* Takes such a text, or NULL, and gives what is kept of it: see log_excerpt() in confined/texts/logs.h. */
char *last_output_shorten(struct reader *reader, char *text, size_t max_bytes);
