/*
 * An entry is one datagram in the journal's native protocol. sd_journal_sendv() would not do: it blocks while journald
 * is not reading, it reports success when there is no journal, and the static handler cannot link it.
 */
#include "base/journal.h"

#include <endian.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/io.h"

int journal_connect(void)
{
	static const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = "/run/systemd/journal/socket" };

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return last_error();
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ 8 * MIB }, sizeof(int)); /* the kernel gives what it allows */
	return TAKE(fd, -1);
}

bool journal_exists(void)
{
	AUTO_CLOSE int fd = journal_connect();
	return fd >= 0;
}

static int send_packet(int fd, struct iovec packet, uid_t uid)
{
	if (uid == getuid())
		return write_all(fd, packet.iov_base, packet.iov_len);

	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct ucred))];
	} control = { .header = { .cmsg_len = CMSG_LEN(sizeof(struct ucred)),
		                  .cmsg_level = SOL_SOCKET,
		                  .cmsg_type = SCM_CREDENTIALS } };
	struct ucred sender = { .pid = getpid(), .uid = uid, .gid = getgid() };
	memcpy(CMSG_DATA(&control.header), &sender, sizeof(sender));

	struct msghdr message = {
		.msg_iov = &packet, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)
	};
	if (sendmsg(fd, &message, MSG_NOSIGNAL) < 0)
		return last_error();
	return 0;
}

int journal_send(int fd, uid_t uid, const struct text_list *fields)
{
	/* Each field is its key, a line break, the value's length, the value, and a line break. */
	AUTO_FREE char *packet = NULL;
	size_t length;
	FILE *out = must(open_memstream(&packet, &length));
	FOREACH_N(field, fields->items, fields->count) {
		int key_length = strcspn(*field, "=");
		const char *value = *field + key_length + 1;
		fprintf(out, "%.*s\n", key_length, *field);
		fwrite(&(uint64_t){ htole64(strlen(value)) }, sizeof(uint64_t), 1, out);
		fprintf(out, "%s\n", value);
	}
	fclose(out);

	return send_packet(fd, (struct iovec){ .iov_base = packet, .iov_len = length }, uid);
}
