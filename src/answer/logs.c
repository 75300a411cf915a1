/* The last output of a process whose stderr was no file. */
#include "answer/logs.h"

#include "answer/journal.h"
#include "base/io.h"
#include "boundary/reader.h"
#include "process/last_words.h"

/* Each line of a pod's log has a prefix, and those of stdout lie between the others. */
#define POD_LOG_EXTRA_BYTES (256 * KIB)

/* The names are the kubelet's own, and so is the link that leads to the log. */
static char *read_pod_log(const struct record *record, const struct settings *settings, size_t max_bytes)
{
	const struct pod_names *pod = &record->pod;
	AUTO_FREE char *path = text_format("%s/containers/%s_%s_%s-%s.log", settings->kubelet_logs, pod->name ?: "",
	                                   pod->namespace ?: "", pod->container, record->cgroup.container_id ?: "");
	AUTO_CLOSE int fd = open_plain_file(AT_FDCWD, path);
	struct stat file;
	if (fd < 0 || fstat(fd, &file) < 0)
		return NULL;

	size_t bytes = MIN((uint64_t)file.st_size, 2 * max_bytes + POD_LOG_EXTRA_BYTES);
	AUTO_FREE char *log = must(malloc(bytes + 1));
	ssize_t length = pread_full(fd, log, bytes, file.st_size - bytes);
	if (length <= 0)
		return NULL;
	text_keep_last_lines(log, length, length);

	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_POD_LOG,
		                   .numbers = { add_or_max(record->received_usec, LOGGING_DELAY_USEC) },
		                   .bytes = span_of_text(log),
		                   .max_reply_bytes = bytes };
	if (reader_ask(&reader, &request, &reply) < 0)
		return NULL;
	return TAKE(reply.bytes, NULL);
}

char *logs_find_last_output(const struct record *record, const struct settings *settings)
{
	AUTO_FREE char *text = NULL;
	size_t max_bytes = last_output_reach(record->signal, settings->last_output_bytes);
	if (max_bytes > 0 && record->pod.container)
		text = read_pod_log(record, settings, max_bytes);
	else if (max_bytes > 0 && record->stderr_is_socket)
		text = journal_read_output(record, max_bytes);
	if (is_empty(text))
		return NULL;

	AUTO(reader_close) struct reader reader = READER_NEW;
	return last_output_shorten(&reader, TAKE(text, NULL), settings->last_output_bytes);
}
