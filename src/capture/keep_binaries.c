/* Keeps the executable and the libraries of a crashed process. */
#include "capture/keep_binaries.h"

#include "archive/binaries.h"
#include "archive/corefile.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "elfcore/relevance.h"

#define REMOTE_TIMEOUT_USEC (10 * SEC)

/* fd holds an O_PATH descriptor, and then one from which a byte could be read, or -errno. */
static void *open_and_read(void *argument)
{
	int *fd = argument;
	char byte;
	AUTO_CLOSE int opened = reopen(*fd, O_RDONLY | O_NONBLOCK);
	*fd = opened;
	if (opened >= 0)
		*fd = pread_exact(opened, &byte, 1, 0);
	if (*fd >= 0)
		*fd = TAKE(opened, -1);
	return NULL;
}

/* The file's server may be the process that crashed, and still stuck in its dump. A thread finds out. */
static bool open_remote_in_time(int path_fd, int *ret_fd)
{
	pthread_t thread;
	int *fd = must(malloc(sizeof(*fd)));
	*fd = path_fd;
	if (thread_start(&thread, open_and_read, fd) < 0 || !thread_join_within(thread, REMOTE_TIMEOUT_USEC))
		return false; /* the thread keeps fd until the handler exits */

	*ret_fd = *fd;
	free(fd);
	return true;
}

static struct binary_result keep_module(struct store *store, uid_t reader, const struct module *module,
                                        const struct module_proof *proof, bool *remote_is_dead)
{
	if (proof->error < 0)
		return (struct binary_result){ .status = BINARY_FAILED, .error = proof->error };
	if (!proof->is_proved)
		return (struct binary_result){ .status = BINARY_CHANGED_WHILE_RUNNING };

	AUTO_CLOSE int fd = -1;
	if (module->code->backing != BACKING_REMOTE) {
		fd = reopen(module->fd, O_RDONLY | O_NONBLOCK);
	} else if (*remote_is_dead || !open_remote_in_time(module->fd, &fd)) {
		*remote_is_dead = true;
		return (struct binary_result){ .status = BINARY_NO_ANSWER };
	}
	if (fd < 0)
		return (struct binary_result){ .status = BINARY_FAILED, .error = fd };
	return binary_store(store, fd, &proof->stamp, reader);
}

/* The indexes of the modules, in the order in which they are kept. */
static size_t *order_modules(const struct facts *facts, const struct record *record, const struct writer *dump)
{
	AUTO(ranges_free) struct ranges files = { 0 };
	FOREACH_N(module, facts->modules->items, facts->modules->count)
		ranges_add(&files, module->memory);

	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	AUTO(core_head_free) struct core_head head = { 0 };
	if (corefile_open(&file, dump->fd, crash_file_of(record->id, dump->name) == FILE_COMPRESSED_CORE) >= 0)
		core_head_read(&head, corefile_source(&file));
	struct core_memory memory = { .head = &head, .backing = corefile_source(&file), .by_offset = true };
	struct stacks stacks = { .head = &facts->head, .notes = &facts->notes, .memory = core_memory_source(&memory) };
	return files_by_relevance(&stacks, &files);
}

void keep_binaries(struct store *store, struct record *record, const struct facts *facts, const struct writer *dump)
{
	const struct modules *modules = facts->modules;
	AUTO_FREE size_t *order = order_modules(facts, record, dump);
	AUTO_FREE struct binary_result *results = must(calloc(modules->count + 1, sizeof(*results)));
	bool remote_is_dead = false;

	for (size_t rank = 0; rank < modules->count; rank++) {
		size_t i = order[rank];
		if (rank < BINARIES_MAX)
			results[i] = keep_module(store, record_reader(record), &modules->items[i],
			                         &facts->module_proofs[i], &remote_is_dead);
		else
			results[i].status = BINARY_TOO_MANY;
	}
	for (size_t i = 0; i < modules->count; i++)
		binary_add_to_record(record, modules->items[i].path, modules->items[i].memory, &results[i]);
}
