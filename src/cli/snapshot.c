/* corecatch snapshot: the answer for a process that lives on. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/doctor/doctor.h"
#include "cli/living/living.h"
#include "cli/own_capture.h"

/* Attaching can wait for good, as for a process that is in the middle of an exec. */
#define MAX_STOPPING_SECONDS 10

static void end_at_once(int signal_number)
{
	(void)signal_number;
	_exit(EXIT_FAILURE);
}

/* The process goes on when this one ends. It first sends the first thread's ID, or -errno. */
static _Noreturn void become_holder(pid_t pid, int socket_fd)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTSTP, end_at_once); /* Ctrl-Z must not keep it waiting */
	signal(SIGALRM, end_at_once);
	alarm(MAX_STOPPING_SECONDS);
	struct living living = LIVING_NONE;
	int result = living_stop(&living, pid, pid);
	alarm(0);

	if (result >= 0)
		result = living.threads->tid;
	if (write_all(socket_fd, &result, sizeof(result)) >= 0 && result > 0)
		living_send_core(&living, socket_fd);
	_exit(EXIT_SUCCESS);
}

/* Gives the holder's PID, or -errno. */
static pid_t start_holder(struct held_process *held)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	held->socket_fd = ends[0];
	held->start_usec = clock_monotonic();
	pid_t holder = fork();
	if (holder == 0) {
		close(ends[0]);
		become_holder(held->pid, ends[1]);
	}
	if (holder < 0)
		holder = last_error();
	close(ends[1]);

	held->tid = -ETIMEDOUT;
	if (holder > 0 && recv(held->socket_fd, &held->tid, sizeof(held->tid), MSG_WAITALL) < 0)
		held->tid = last_error();
	return holder;
}

static bool can_write_store(const struct command *command)
{
	AUTO(store_close) struct store store = STORE_NONE;
	return geteuid() == 0 && store_open(&store, &command->config.settings, STORE_WRITE) >= 0;
}

/* Gives 0 after a message. */
static pid_t find_process(const char *name)
{
	uint64_t number = 0;
	bool is_number = text_to_number(name, &number);
	if (!is_number)
		number = unit_find_process(name);
	if (number > 0 && number <= INT_MAX)
		return number;
	if (is_number)
		return fail(0, "PID %s gets no snapshot: there is no such process", name);
	return fail(0, "%s is no PID, and no unit with a running process; see systemctl status", name);
}

int verb_snapshot(struct command *command)
{
	if (command->operand_count == 0)
		return fail(EXIT_USAGE, "snapshot needs a PID or a unit; see corecatch snapshot --help");
	struct held_process held = {
		.pid = find_process(command->operands[0]),
		.order = { .is_snapshot = true, .keep = KEEP_STACKS, .memory_fd = -1 },
	};
	if (held.pid == 0 || ordered_check_output(command) != 0)
		return EXIT_FAILURE;
	if (held.pid == getpid())
		return fail(EXIT_FAILURE, "PID %d gets no snapshot: it is this very command", held.pid);

	bool is_stored = can_write_store(command);
	if (command->values[OPTION_FULL])
		held.order.keep = KEEP_FULL;
	if (command->values[OPTION_FULL] && !is_stored && !command->values[OPTION_OUTPUT])
		return fail(EXIT_USAGE, "--full needs a place for the core; give --output=DIR, or run this as root");

	AUTO(reader_close) struct reader reader = READER_NEW;
	reader_start(&reader);
	pid_t holder = start_holder(&held);
	int status = EXIT_FAILURE;
	if (holder > 0 && held.tid > 0) {
		status = ordered_answer(command, &held, &reader, is_stored);
	} else {
		AUTO_FREE char *why = living_explain(held.pid, holder < 0 ? holder : held.tid);
		fail(status, "PID %d gets no snapshot: %s", held.pid, why);
	}
	if (holder > 0 && kill(holder, SIGKILL) >= 0)
		waitpid(holder, NULL, 0);
	return status;
}
