/* The way to journald, which may be the very process that crashed. */
#include "base/journal.h"

#include <endian.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#ifndef WITHOUT_LIBSYSTEMD
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>
#endif

#include "base/child.h"

static int journal_connect(void)
{
	static const struct sockaddr_un address = { AF_UNIX, "/run/systemd/journal/socket" };

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return last_error();
	return TAKE(fd, -1);
}

bool journal_exists(void)
{
	AUTO_CLOSE int fd = journal_connect();
	return fd >= 0;
}

#ifdef WITHOUT_LIBSYSTEMD
/* There is no static libsystemd, so the static handler speaks the journal's native protocol itself. */
static int deliver(int fd, char *const *fields, size_t count)
{
	AUTO_FREE char *packet = NULL;
	size_t length;
	FILE *out = must(open_memstream(&packet, &length));
	FOREACH_N(field, fields, count) {
		int key_length = strcspn(*field, "=");
		const char *value = *field + key_length + 1;
		fprintf(out, "%.*s\n", key_length, *field);
		fwrite(&(uint64_t){ htole64(strlen(value)) }, sizeof(uint64_t), 1, out);
		fprintf(out, "%s\n", value);
	}
	fclose(out);
	return send(fd, packet, length, MSG_NOSIGNAL) < 0 ? last_error() : 0;
}
#else
static int deliver(int fd, char *const *fields, size_t count)
{
	(void)fd;
	AUTO_FREE struct iovec *vector = must(calloc(count, sizeof(*vector)));
	for (size_t i = 0; i < count; i++)
		vector[i] = (struct iovec){ fields[i], strlen(fields[i]) };

	/* libsystemd's socket blocks. Should the queue have filled since the probe, the timer breaks the wait. */
	const struct timeval patience = { .tv_usec = 10 * MSEC };
	signal_only_interrupts(SIGALRM);
	setitimer(ITIMER_REAL, &(struct itimerval){ patience, patience }, NULL);
	int r = sd_journal_sendv(vector, count);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	return r == -EINTR ? -EAGAIN : r;
}
#endif

int journal_send(char *const *fields, size_t count)
{
	/* sd_journal_sendv() reports success when there is no journal, so ask the socket first. */
	AUTO_CLOSE int fd = journal_connect();
	if (fd < 0)
		return fd;
	if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 0) <= 0)
		return -EAGAIN;
	return deliver(fd, fields, count);
}
