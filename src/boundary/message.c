/* A message is its header and then its bytes, on a stream socket. Its descriptors travel with the header. */
#include "boundary/message.h"

#include <poll.h>
#include <sys/socket.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

/* Moves past so many bytes, and past any buffer that is then empty. */
static void advance(struct msghdr *msg, size_t bytes)
{
	for (; msg->msg_iovlen > 0 && bytes >= msg->msg_iov->iov_len; msg->msg_iovlen--)
		bytes -= (msg->msg_iov++)->iov_len;
	if (msg->msg_iovlen > 0)
		*msg->msg_iov = (struct iovec){ .iov_base = (char *)msg->msg_iov->iov_base + bytes,
			                        .iov_len = msg->msg_iov->iov_len - bytes };
}

/* Sends or receives all the buffers in msg, as events says. Its control data goes with the first call. */
static int transfer(struct channel channel, struct msghdr *msg, short events)
{
	int flags = MSG_NOSIGNAL;
	if (channel.wait)
		flags |= MSG_DONTWAIT;

	for (advance(msg, 0); msg->msg_iovlen > 0;) {
		ssize_t n;
		if (events == POLLOUT)
			n = TEMP_FAILURE_RETRY(sendmsg(channel.fd, msg, flags));
		else
			n = TEMP_FAILURE_RETRY(recvmsg(channel.fd, msg, flags));

		if (n < 0 && errno == EAGAIN && channel.wait) {
			int r = channel.wait(channel.context, events);
			if (r < 0)
				return r;
			continue;
		}
		if (n == 0 || (n < 0 && errno == ECONNRESET))
			return -EPIPE;
		if (n < 0)
			return last_error();
		advance(msg, n);
		msg->msg_control = NULL;
		msg->msg_controllen = 0;
	}
	return 0;
}

int message_send(struct channel channel, struct message_header header, const struct span *parts, size_t part_count,
                 const int *fds, size_t fd_count)
{
	/* One call sends it all, so that the other side is woken once. */
	assert(fd_count <= MESSAGE_MAX_FDS && part_count <= MESSAGE_MAX_PARTS);
	struct iovec buffers[1 + MESSAGE_MAX_PARTS] = { { .iov_base = &header, .iov_len = sizeof(header) } };
	header.mark = PROTOCOL_MARK;
	header.length = 0;
	for (size_t i = 0; i < part_count; i++) {
		buffers[1 + i] = (struct iovec){ .iov_base = (void *)parts[i].bytes, .iov_len = parts[i].length };
		header.length += parts[i].length;
	}

	struct msghdr msg = { .msg_iov = buffers, .msg_iovlen = 1 + part_count };
	union control control = { .bytes = { 0 } };
	if (fd_count > 0) {
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
		msg.msg_control = &control;
		msg.msg_controllen = sizeof(control);
	}
	return transfer(channel, &msg, POLLOUT);
}

int message_receive(struct channel channel, size_t max_bytes, bool wants_fds, struct message *ret)
{
	AUTO(message_free) struct message message = MESSAGE_NONE;
	struct iovec buffer = { .iov_base = &message.header, .iov_len = sizeof(message.header) };
	struct msghdr msg = { .msg_iov = &buffer, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };
	if (wants_fds) {
		msg.msg_control = &control;
		msg.msg_controllen = sizeof(control);
	}

	int r = transfer(channel, &msg, POLLIN);
	if (r < 0)
		return r;
	if (control.header.cmsg_type == SCM_RIGHTS)
		memcpy(message.fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	if (message.header.mark != PROTOCOL_MARK || message.header.length > max_bytes)
		return -EPROTO;

	message.bytes = malloc(message.header.length + 1);
	if (!message.bytes)
		return -ENOMEM;
	message.bytes[message.header.length] = '\0';
	buffer = (struct iovec){ .iov_base = message.bytes, .iov_len = message.header.length };
	r = transfer(channel, &(struct msghdr){ .msg_iov = &buffer, .msg_iovlen = 1 }, POLLIN);
	if (r < 0)
		return r;
	*ret = TAKE(message, MESSAGE_NONE);
	return 0;
}

void message_free(struct message *message)
{
	free(message->bytes);
	FOREACH(fd, message->fds)
		fd_close(fd);
	*message = MESSAGE_NONE;
}

struct span texts_join(const struct text_list *texts)
{
	char *bytes = NULL;
	size_t length = 0;
	FILE *out = must(open_memstream(&bytes, &length));
	FOREACH_N(text, texts->items, texts->count)
		fwrite(*text, 1, strlen(*text) + 1, out);
	fclose(out);
	return (struct span){ .bytes = bytes, .length = length };
}

struct text_list texts_split(struct span bytes)
{
	struct text_list texts = { 0 };
	for (size_t at = 0; at < bytes.length; at += strlen(texts.items[texts.count - 1]) + 1)
		*APPEND(texts.items, texts.count) = must(strndup((const char *)bytes.bytes + at, bytes.length - at));
	return texts;
}
