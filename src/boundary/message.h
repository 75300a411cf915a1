/* Sends and receives the messages of protocol.h. Both sides use this. */
#pragma once

#include "base/text.h"
#include "boundary/protocol.h"

#define MESSAGE_MAX_FDS 2
#define MESSAGE_MAX_PARTS 3

struct channel {
	int fd;
	/* If it is set, nothing blocks. It is called to wait for the poll() events, and may end the wait with -errno.
	 */
	int (*wait)(void *context, short events);
	void *context;
};

struct message {
	struct message_header header;
	char *bytes; /* with a NUL behind them */
	int fds[MESSAGE_MAX_FDS];
};

#define MESSAGE_NONE ((struct message){ .fds = { -1, -1 } })

struct span {
	const void *bytes;
	size_t length;
};

static inline struct span span_of_text(const char *text)
{
	return (struct span){ .bytes = text, .length = strlen(text) };
}

/* A list of texts travels as their bytes, each with its NUL. The caller frees the joined bytes. */
struct span texts_join(const struct text_list *texts);
struct text_list texts_split(struct span bytes);

/* The message's bytes are the parts, one after the other. -EPIPE if the other side has gone. */
int message_send(struct channel channel, struct message_header header, const struct span *parts, size_t part_count,
                 const int *fds, size_t fd_count);
/* -EPROTO for what is no message, or one with more bytes. Descriptors are dropped unless they are wanted. */
int message_receive(struct channel channel, size_t max_bytes, bool wants_fds, struct message *ret);
void message_free(struct message *message);
