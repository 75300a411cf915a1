/* A keeper gets a byte when it is to go on, and answers with one when it is done. It ends with its socket. */
#include "storer/keepers.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "store/space.h"
#include "storer/confine.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define PATIENCE_USEC (10 * SEC)
#define LOOK_EVERY_USEC (100 * MSEC)

struct outcome_of_file {
	atomic_bool is_done;
	enum binary_status status;
	int error;
	char name[64];
};

struct outcomes {
	_Atomic uint64_t waiting_since_usec; /* for a file's own filesystem; 0 while it is not */
	struct outcome_of_file files[];
};

/* One file, in its keeper. */
struct copy {
	const struct handed_file *file;
	struct outcome_of_file *outcome;
	struct original original;
	struct binary_result result;
};

/* These two are set only in a keeper. */
static struct outcomes *own_outcomes;
static int urgent_fd = -1;

static void note_read(bool has_begun)
{
	own_outcomes->waiting_since_usec = 0;
	if (has_begun)
		own_outcomes->waiting_since_usec = clock_monotonic();
	else if (urgent_fd >= 0)
		write_all(urgent_fd, ".", 1);
}

/* BINARY_OK for a file that is worth copying. */
static struct binary_result judge(const struct handed_file *file)
{
	if (file->fd == TOO_MANY_FILES)
		return (struct binary_result){ .status = BINARY_TOO_MANY };
	if (file->proof.error < 0)
		return (struct binary_result){ .status = BINARY_FAILED, .error = file->proof.error };
	if (!file->proof.is_proved)
		return (struct binary_result){ .status = BINARY_CHANGED_WHILE_RUNNING };
	return (struct binary_result){ .status = BINARY_OK };
}

static void open_original(struct copy *copy, uid_t allowed_user)
{
	const struct handed_file *file = copy->file;
	note_read(true);
	copy->original = (struct original){ .fd = fd_make_foreign(reopen(file->fd, O_RDONLY | O_NONBLOCK)),
		                            .stamp = file->proof.stamp,
		                            .allowed_user = allowed_user,
		                            .trusts_stamp = !file->may_hang && !file->proof.is_copy,
		                            .note_read = note_read };
	close(file->fd);
	note_read(false);
}

static void copy_file(struct copy *copy, struct store *store, int store_error)
{
	copy->result = (struct binary_result){ .status = BINARY_FAILED, .error = MIN(copy->original.fd, store_error) };
	if (copy->original.fd >= 0 && store_error == 0)
		copy->result = binary_copy(store, &copy->original);
	note_read(true); /* closing it may ask its server too */
	fd_close(&copy->original.fd);
	note_read(false);
}

static void settle(struct copy *copy, const struct store *store)
{
	binary_settle(store, &copy->original, &copy->result);
	copy->outcome->status = copy->result.status;
	copy->outcome->error = copy->result.error;
	snprintf(copy->outcome->name, sizeof(copy->outcome->name), "%s", copy->result.name ?: "");
	copy->outcome->is_done = true;
}

static _Noreturn void keep_files(struct copy *copies, size_t count, const struct handed_setup *setup,
                                 const struct settings *settings, int socket_fd)
{
	AUTO_FREE int *kept_fds = NULL;
	size_t kept_count = 0;
	*APPEND(kept_fds, kept_count) = socket_fd;
	FOREACH_N(copy, copies, count) {
		*APPEND(kept_fds, kept_count) = copy->file->fd;
		if (copy->file->is_urgent)
			urgent_fd = setup->urgent_fd;
	}
	*APPEND(kept_fds, kept_count) = urgent_fd;
	close_all_fds_but(kept_fds, kept_count);
	log_set_targets(0);

	FOREACH_N(copy, copies, count)
		open_original(copy, setup->allowed_user);
	struct store store = STORE_NONE;
	int store_error = store_open(&store, settings, STORE_WRITE);
	store.max_dirty_bytes = setup->max_dirty_bytes;
	if (store_error == 0)
		confine_to_store(&store);

	FOREACH_N(copy, copies, count)
		if (copy->file->is_urgent)
			copy_file(copy, &store, store_error);
	fd_close(&urgent_fd);
	char byte;
	if (TEMP_FAILURE_RETRY(read(socket_fd, &byte, 1)) == 0)
		_exit(EXIT_SUCCESS);

	FOREACH_N(copy, copies, count) {
		if (!copy->file->is_urgent)
			copy_file(copy, &store, store_error);
		settle(copy, &store);
	}
	space_hand_over(&store);
	/* Its locks keep the files until the record is saved. */
	if (write_all(socket_fd, &byte, 1) < 0)
		_exit(EXIT_FAILURE);
	_exit(TEMP_FAILURE_RETRY(read(socket_fd, &byte, 1)) != 0);
}

static void start_keeper(struct keepers *keepers, bool may_hang, const struct handed_setup *setup,
                         const struct settings *settings)
{
	struct keeper *keeper = &keepers->both[may_hang];
	size_t shared_bytes = sizeof(struct outcomes) + keepers->count * sizeof(struct outcome_of_file);
	void *shared = mmap(NULL, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	*keeper = (struct keeper){ .fd = -1, .shared = must(shared == MAP_FAILED ? NULL : shared) };

	AUTO_FREE struct copy *copies = NULL;
	size_t count = 0;
	for (size_t i = 0; i < keepers->count; i++)
		if (keepers->files[i].may_hang == may_hang && judge(&keepers->files[i]).status == BINARY_OK)
			*APPEND(copies, count) =
				(struct copy){ .file = &keepers->files[i], .outcome = &keeper->shared->files[i] };
	int ends[2];
	if (count == 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return;

	pid_t storer = getpid();
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != storer)
			_exit(EXIT_FAILURE);
		own_outcomes = keeper->shared;
		keep_files(copies, count, setup, settings, ends[1]);
	}
	keeper->fd = ends[0];
	close(ends[1]);
}

void keepers_start(struct keepers *keepers, const struct handed_setup *setup, const struct settings *settings)
{
	start_keeper(keepers, false, setup, settings);
	start_keeper(keepers, true, setup, settings);
	int kept_fds[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, keepers->both[0].fd, keepers->both[1].fd };
	close_all_fds_but(kept_fds, COUNT(kept_fds));
}

static void await_keeper(const struct keeper *keeper)
{
	if (keeper->fd < 0 || write_all(keeper->fd, "", 1) < 0)
		return;
	while (fd_wait(keeper->fd, POLLIN, clock_deadline(LOOK_EVERY_USEC)) == -ETIMEDOUT) {
		uint64_t since_usec = keeper->shared->waiting_since_usec;
		if (since_usec != 0 && clock_monotonic() > since_usec + PATIENCE_USEC)
			return;
	}
}

static struct binary_result result_of(const struct keepers *keepers, size_t index)
{
	const struct keeper *keeper = &keepers->both[keepers->files[index].may_hang];
	const struct outcome_of_file *outcome = &keeper->shared->files[index];
	struct binary_result result = judge(&keepers->files[index]);
	if (result.status != BINARY_OK)
		return result;
	if (!outcome->is_done && keeper->shared->waiting_since_usec != 0)
		return (struct binary_result){ .status = BINARY_NO_ANSWER };
	if (!outcome->is_done)
		return (struct binary_result){ .status = BINARY_FAILED, .error = -ECHILD };

	result = (struct binary_result){ .status = outcome->status, .error = outcome->error };
	if (*outcome->name)
		result.name = text_copy(outcome->name);
	return result;
}

void keepers_finish(struct keepers *keepers, struct record *record)
{
	FOREACH(keeper, keepers->both)
		await_keeper(keeper);
	for (size_t i = 0; i < keepers->count; i++) {
		struct binary_result result = result_of(keepers, i);
		if (range_bytes(keepers->files[i].memory) > 0)
			binary_add_to_record(record, keepers->paths[i], keepers->files[i].memory, &result);
		else if (result.name)
			record_add_debug_file(record, keepers->paths[i])->file = result.name;
	}
}

void keepers_close(struct keepers *keepers)
{
	FOREACH(keeper, keepers->both)
		fd_close(&keeper->fd);
}
