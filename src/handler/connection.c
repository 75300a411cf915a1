/* Finds out what the kernel would have passed to a pipe's handler, and runs the same capture. */
#include "handler/connection.h"

#include <signal.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "handler/capture.h"
#include "handler/socket.h"
#include "process/process.h"

/* The kernel names the process. Its threads may differ in their IDs, and those of the one that crashed count. */
static void add_crashed_thread(struct arguments *arguments)
{
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	AUTO(process_close) struct process process = PROCESS_NONE;
	pid_t tid = process_find_dumping_thread(proc_fd, arguments->pid);
	if (tid < 0 || process_open(&process, proc_fd, arguments->pid, tid) < 0 ||
	    !process_is_dumping(&process, arguments->pidfd))
		return;

	arguments->tid = tid;
	arguments->uid = text_field_number(process.status, "Uid:");
	arguments->gid = text_field_number(process.status, "Gid:");
	arguments->signal = known_or(arguments->signal, process_fatal_signal(&process));
	struct core_limits limits;
	/* The kernel's "unlimited" is our UNKNOWN, as it is in a pipe's arguments. */
	if (process_read_core_limits(&process, &limits) >= 0)
		arguments->core_limit = limits.soft_bytes;
}

int connection_capture(int fd, struct arguments arguments, uint64_t start_usec)
{
	/* SIGTERM stays blocked: it is meant for the listener, and a capture under way finishes. */
	prctl(PR_SET_NAME, "corecatch-handler");
	if (dup2(fd, STDIN_FILENO) < 0)
		return EXIT_FAILURE;
	close(fd);

	struct crashed_peer peer;
	int r = socket_identify_peer(STDIN_FILENO, &peer);
	if (r == -EPERM)
		return EXIT_SUCCESS; /* someone has only looked whether we listen */
	if (r < 0) {
		log_failure(r,
		            "A crash is lost, because the kernel did not tell whose it is; the listener has to run in "
		            "the host's PID namespace");
		return EXIT_FAILURE;
	}

	arguments.pid = peer.pid;
	arguments.pidfd = peer.pidfd;
	arguments.uid = peer.uid;
	arguments.gid = peer.gid;
	arguments.signal = peer.signal;
	arguments.dumpable = peer.dumpable;
	add_crashed_thread(&arguments);

	/* For a pipe the kernel skips such a process, and so the work on a crash never makes more work. */
	if (arguments.core_limit == 1) {
		socket_refuse_core(STDIN_FILENO);
		return EXIT_SUCCESS;
	}

	/* If this fails, the process has been killed. The capture then finds no core, and its record says so. */
	socket_ask_for_core(STDIN_FILENO);
	AUTO(config_free) struct config config;
	config_load(&config, arguments.config_path);
	AUTO(intake_close) struct intake intake;
	intake_open_socket(&intake, STDIN_FILENO, start_usec);
	if (!capture_run(&config, &arguments, &intake))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

void connection_turn_away(int fd, const char *why)
{
	struct crashed_peer peer;
	if (socket_identify_peer(fd, &peer) < 0)
		return;
	close(peer.pidfd);

	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", peer.pid), *name = read_line_at(AT_FDCWD, path);
	socket_refuse_core(fd);
	log_line(LOG_ERR, "%s[%" PRIu64 "] crashed (%s); nothing was saved: %s.", name ?: "unknown", peer.pid,
	         signal_label(peer.signal).text, why);
}
