/* Posts an envelope, through the courier. */
#include "daemon/notify/sentry.h"

#include "boundary/reader.h"
#include "config/dsn.h"

#define MAX_ERROR_BYTES 200
#define TOO_MANY_REQUESTS 429
/* The protocol's own default. */
#define DEFAULT_WAIT_USEC MINUTE
#define LONGEST_WAIT_USEC DAY

struct sentry_answer sentry_post(const char *dsn_text, const char *envelope)
{
	AUTO(dsn_free) struct dsn dsn;
	dsn_parse(dsn_text, &dsn);
	AUTO_FREE char *bytes = NULL;
	size_t length;
	FILE *out = must(open_memstream(&bytes, &length));
	fprintf(out, "%s%c%s%c%s%c", dsn.address, 0, dsn.key, 0, envelope, 0);
	fclose(out);

	AUTO(reader_close) struct reader courier = COURIER_NEW(READER_PATIENCE_USEC);
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_POST_ENVELOPE,
		                   .bytes = { .bytes = bytes, .length = length },
		                   .max_reply_bytes = MAX_ERROR_BYTES };
	int r = reader_ask(&courier, &request, &reply);
	if (r < 0) {
		const char *cause = courier.failure ?: is_empty(reply.bytes) ? strerror(-r) : reply.bytes;
		return (struct sentry_answer){ .failure = text_format("%s was not reached: %s.", dsn.host, cause) };
	}

	struct sentry_answer answer = { .status = reply.header.numbers[0],
		                        .wait_usec = MIN(reply.header.numbers[1], LONGEST_WAIT_USEC / SEC) * SEC };
	if (answer.status == TOO_MANY_REQUESTS && answer.wait_usec == 0)
		answer.wait_usec = DEFAULT_WAIT_USEC;
	if (answer.status / 100 != 2)
		answer.failure = text_format("%s answered with status %" PRIu64 ".", dsn.host, answer.status);
	return answer;
}
