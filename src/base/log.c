/* Messages: to stderr, or to the journal without ever waiting for it. */
#include "base/log.h"

#include <stdarg.h>

#include "base/io.h"
#include "base/journal.h"
#include "base/text.h"

static unsigned log_targets = LOG_TO_STDERR;

/* After log_keep_open(), each is a descriptor or -errno. Until then they are opened for each message. */
static bool is_kept_open;
static int kept_journal_fd, kept_kmsg_fd, stderr_fd = STDERR_FILENO;

unsigned log_get_targets(void)
{
	return log_targets;
}

void log_keep_open(void)
{
	kept_journal_fd = -ENOTCONN;
	kept_kmsg_fd = -ENOTCONN;
	if (log_targets & LOG_TO_JOURNAL)
		kept_journal_fd = fd_make_foreign(journal_connect());
	if (log_targets & LOG_TO_KMSG)
		kept_kmsg_fd = fd_make_foreign(open_at(AT_FDCWD, "/dev/kmsg", O_WRONLY, 0));
	stderr_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, FIRST_FOREIGN_FD);
	is_kept_open = true;
}

static int send_to_journal(uid_t uid, const struct text_list *fields)
{
	AUTO_CLOSE int new_fd = -1;
	int fd = kept_journal_fd;
	if (!is_kept_open)
		fd = new_fd = journal_connect();
	if (fd < 0)
		return fd;

	int r = journal_send(fd, uid, fields);
	if (r == -EPERM)
		return journal_send(fd, getuid(), fields);
	return r;
}

void log_set_targets(unsigned targets)
{
	log_targets = targets;
}

int log_to_journal(uid_t uid, int priority, const char *message, const struct text_list *fields)
{
	AUTO(text_list_free) struct text_list all = { 0 };
	text_list_add(&all, "MESSAGE=%s", message);
	text_list_add(&all, "PRIORITY=%d", priority);
	text_list_add(&all, "SYSLOG_IDENTIFIER=corecatch");
	for (size_t i = 0; fields && i < fields->count; i++)
		text_list_add(&all, "%s", fields->items[i]);
	return send_to_journal(uid, &all);
}

static void send_to_kmsg(int priority, const char *message)
{
	/* The kernel refuses a line of more than about 1000 bytes. */
	AUTO_FREE char *line = text_format("<%d>corecatch[%d]: %.900s\n", LOG_DAEMON | priority, getpid(), message);
	if (is_kept_open)
		write_all(kept_kmsg_fd, line, strlen(line));
	else
		write_text_at(AT_FDCWD, "/dev/kmsg", line);
}

int log_entry(int priority, const char *message, const struct text_list *fields)
{
	return log_entry_as(getuid(), priority, message, fields);
}

int log_entry_as(uid_t uid, int priority, const char *message, const struct text_list *fields)
{
	AUTO_FREE char *safe = text_printable_lines(message);
	if (log_targets & LOG_TO_STDERR)
		dprintf(stderr_fd, "%s\n", safe);
	if (log_targets & LOG_TO_STDOUT)
		dprintf(STDOUT_FILENO, "%s\n", safe);

	if (!(log_targets & LOG_TO_JOURNAL))
		return 0;

	int r = log_to_journal(uid, priority, safe, fields);
	if (r < 0 && (log_targets & LOG_TO_KMSG))
		send_to_kmsg(priority, safe);
	return r;
}

static __attribute__((format(printf, 3, 0))) void log_list(int priority, int error, const char *format,
                                                           va_list arguments)
{
	char message[2048];
	vsnprintf(message, sizeof(message), format, arguments);
	AUTO_FREE char *line = text_printable(message);
	if (error < 0)
		text_append(&line, ": %s", strerror(-error));
	log_entry(priority, line, NULL);
}

void log_line(int priority, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	log_list(priority, 0, format, arguments);
	va_end(arguments);
}

int log_failure(int error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	log_list(LOG_ERR, error, format, arguments);
	va_end(arguments);
	return error;
}
