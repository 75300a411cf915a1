/*
 * corecatch-storer: puts one crash into the store, as the handler hands it over (crash/handover.h). It touches nothing
 * but the store and what it is handed, and is confined to that before it takes in the crash. It outlives a handler that
 * is killed, and then finishes the record.
 */
#include "base/io.h"
#include "base/log.h"
#include "storer/confine.h"
#include "storer/storing.h"

#include <signal.h>

#define MAX_MESSAGE_BYTES (256 * MIB)
#define EXIT_USAGE 2

enum setup_text {
	TEXT_DIRECTORY,
	TEXT_READER_GROUP,
	TEXT_FIRST_PATH
};

static const struct channel channel = { .fd = STDIN_FILENO };

/* The storing keeps pointers into the message and the texts. */
static bool take_setup(struct storing *storing, struct message *message, struct text_list *texts)
{
	struct handed_setup *setup = &storing->setup;
	if (message_receive(channel, MAX_MESSAGE_BYTES, false, message) < 0 || message->header.kind != HAND_SETUP ||
	    message->header.length < sizeof(*setup))
		return false;
	memcpy(setup, message->bytes, sizeof(*setup));
	size_t texts_offset = sizeof(*setup) + setup->file_count * sizeof(struct handed_file);
	*texts = texts_split((struct span){ .bytes = message->bytes + texts_offset,
	                                    .length = sub_or_zero(message->header.length, texts_offset) });
	size_t first_config = TEXT_FIRST_PATH + setup->file_count;
	if (texts->count < first_config)
		return false;

	storing->keepers = (struct keepers){ .files = (const struct handed_file *)(message->bytes + sizeof(*setup)),
		                             .paths = texts->items + TEXT_FIRST_PATH,
		                             .count = setup->file_count };
	struct config *config = &storing->config;
	config_copy_from_texts(config, texts->items + first_config, texts->count - first_config);
	config->suspended_limits |= setup->suspended_limits;
	config->settings.directory = texts->items[TEXT_DIRECTORY];
	config->settings.reader_group = NULL;
	if (*texts->items[TEXT_READER_GROUP])
		config->settings.reader_group = texts->items[TEXT_READER_GROUP];
	return true;
}

static void note_error(struct storing *storing, int error)
{
	AUTO_FREE char *explanation = store_explain(&storing->config.settings, error);
	storing->reply.error = error;
	storing->reply.keep = KEEP_RECORD;
	snprintf(storing->reply.text, sizeof(storing->reply.text), "%s", explanation);
}

static void open_store(struct storing *storing)
{
	int r = store_open(&storing->store, &storing->config.settings, STORE_WRITE);
	if (r < 0) {
		note_error(storing, r);
		return;
	}
	storing->store.max_dirty_bytes = storing->setup.max_dirty_bytes;
	log_keep_open();
	dup2(STDIN_FILENO, STDERR_FILENO);
	confine_to_store(&storing->store);
}

/* A trial is answered with a lock in the store, which takes no room there. */
static int answer_trial(const struct store *store)
{
	AUTO_FREE char *name = partial_name(TRIAL_FILE);
	AUTO_CLOSE int fd = store_create_file(store, store->crashes_fd, name, NO_USER);
	int r = fd;
	if (r >= 0)
		r = write_all(fd, "\n", 1);
	unlinkat(store->crashes_fd, name, 0);
	/* A full disk is no fault of the way to it. */
	if (r < 0 && r != -ENOSPC && r != -EDQUOT)
		return r;
	return lock_share(&(struct lock){ 0 }, store, LOCK_TRIAL, TRIAL_ANSWER, LOCK_TIMEOUT_USEC);
}

static int take_message(struct storing *storing, const struct message *message, int *ret_fd)
{
	if (storing->reply.error < 0)
		return 0;
	if (storing->setup.is_trial)
		return answer_trial(&storing->store);
	if (message->header.kind == HAND_CRASH)
		return storing_begin(storing, message);
	if (message->header.kind == HAND_PIECE)
		return storing_take_piece(storing, message);
	if (message->header.kind == HAND_END)
		return storing_end_core(storing, message, ret_fd);
	return storing_finish(storing, message);
}

/* False if the handler has gone before its last message. */
static bool serve(struct storing *storing)
{
	for (;;) {
		AUTO(message_free) struct message message = MESSAGE_NONE;
		if (message_receive(channel, MAX_MESSAGE_BYTES, true, &message) < 0)
			return false;
		AUTO_CLOSE int fd = -1;
		int r = take_message(storing, &message, &fd);
		if (r < 0)
			note_error(storing, r);

		struct span reply = { .bytes = &storing->reply, .length = sizeof(storing->reply) };
		message_send(channel, (struct message_header){ .kind = HAND_REPLY }, &reply, 1, &fd, fd >= 0);
		if (storing->reply.error < 0 || message.header.kind == HAND_FINISH)
			return true;
	}
}

int main(void)
{
	/* A machine that shuts down sends SIGTERM and SIGHUP to everybody, and then waits. */
	static const int ignored_signals[] = { SIGPIPE, SIGXFSZ, SIGTERM, SIGHUP, SIGTTOU };
	static struct storing storing;
	static struct message setup;
	static struct text_list texts;

	FOREACH(number, ignored_signals)
		signal(*number, SIG_IGN);
	storing = (struct storing){ .store = STORE_NONE, .stacks = WRITER_NONE, .core = WRITER_NONE };
	if (!take_setup(&storing, &setup, &texts)) {
		fputs("corecatch-storer is started by corecatch's other programs, and has been handed nothing.\n",
		      stderr);
		return EXIT_USAGE;
	}

	log_set_targets(storing.setup.log_targets);
	keepers_start(&storing.keepers, &storing.setup, &storing.config.settings);
	open_store(&storing);
	if (!serve(&storing) && storing.busy.fd)
		storing_finish(&storing, NULL);
	if (storing.store.root_fd < 0)
		return EXIT_FAILURE;

	/* The answer to a trial stands until whoever asked has seen it. */
	while (storing.setup.is_trial && storing.reply.error == 0 &&
	       lock_share(&(struct lock){ 0 }, &storing.store, LOCK_TRIAL, TRIAL_QUESTION, LOCK_TIMEOUT_USEC) ==
	               -EAGAIN)
		continue;
	storing_clear_up(&storing);
	return EXIT_SUCCESS;
}
