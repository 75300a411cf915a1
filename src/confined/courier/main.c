/*
 * corecatch-courier: the one confined program that may use the network. With libcurl it fetches what an address gives,
 * and posts events to Sentry. It is handed no file.
 */
#include <curl/curl.h>

#include "base/text.h"
#include "build.h"
#include "sandbox/serve.h"

#define CONNECT_SECONDS 10L
/* A server may need so long to find a file in its packages, before it sends the first byte. */
#define SILENCE_SECONDS 90L
#define POST_SECONDS 30L

enum {
	HTTP_NOT_ACCEPTABLE = 406, /* from debuginfod, for a file that is too large */
	HTTP_REQUEST_TIMEOUT = 408,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_PROXY_WANTS_PASSWORD = 407,
};

struct transfer {
	uint64_t bytes, max_bytes;
};

/* A server need not say beforehand how long its file is. */
static size_t pass_on(char *bytes, size_t one, size_t length, void *context)
{
	struct transfer *transfer = context;
	uint64_t offset = transfer->bytes;
	transfer->bytes += one * length;
	if (transfer->bytes > transfer->max_bytes || sink_write(sink_of_pieces(), bytes, length, offset) < 0)
		return 0;
	return length;
}

static CURL *curl_for(const char *address)
{
	CURL *curl = must(curl_easy_init());
	curl_easy_setopt(curl, CURLOPT_URL, address);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "corecatch/" VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	return curl;
}

/* As for elfutils' client, any refusal does: S3 answers 403 for a file that it lacks. These four say something else. */
static bool says_file_is_missing(long status)
{
	return status / 100 == 4 && status != HTTP_NOT_ACCEPTABLE && status != HTTP_PROXY_WANTS_PASSWORD &&
	       status != HTTP_REQUEST_TIMEOUT && status != HTTP_TOO_MANY_REQUESTS;
}

static int job_download(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	struct transfer transfer = { .max_bytes = request->header.numbers[0] };
	CURL *curl = curl_for(request->bytes);
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)transfer.max_bytes);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, pass_on);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

	long status = 0;
	CURLcode result = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_cleanup(curl);
	reply->numbers[0] = transfer.bytes;
	if (result == CURLE_OK)
		return 0;
	if (says_file_is_missing(status))
		return -ENOENT;
	if (status == HTTP_NOT_ACCEPTABLE || result == CURLE_FILESIZE_EXCEEDED || transfer.bytes > transfer.max_bytes)
		return -EFBIG;
	if (result == CURLE_HTTP_RETURNED_ERROR)
		reply_with_text(reply, text_format("it answered with status %ld", status));
	else
		reply_with_text(reply, text_copy(curl_easy_strerror(result)));
	return -EIO;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl gives the type */
static size_t discard(char *bytes, size_t one, size_t length, void *context)
{
	(void)bytes, (void)context;
	return one * length;
}

/* Each limit is "SECONDS:CATEGORY;CATEGORY:SCOPE", with commas between them. No category means all. */
static size_t take_rate_limits(char *bytes, size_t one, size_t length, void *wait_seconds)
{
	AUTO_FREE char *line = must(strndup(bytes, one * length));
	char *limits = line;
	if (strcasecmp(strsep(&limits, ":"), "X-Sentry-Rate-Limits") != 0)
		return one * length;

	for (char *limit; (limit = strsep(&limits, ","));) {
		uint64_t seconds = strtoull(strsep(&limit, ":"), NULL, 10), *longest = wait_seconds;
		AUTO_FREE char *categories = text_format(";%s;", text_trim(strsep(&limit, ":") ?: (char[]){ "" }));
		if (streq(categories, ";;") || strstr(categories, ";error;"))
			*longest = MAX(*longest, seconds);
	}
	return one * length;
}

/* It follows no redirect, which would take the key to another host. */
static int job_post_envelope(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	const char *address = request->bytes, *key = address + strlen(address) + 1, *envelope = key + strlen(key) + 1;
	AUTO_FREE char *authentication = text_format(
		"X-Sentry-Auth: Sentry sentry_version=7, sentry_client=corecatch/" VERSION ", sentry_key=%s", key);
	struct curl_slist *headers = must(curl_slist_append(NULL, authentication));
	must(curl_slist_append(headers, "Content-Type: application/x-sentry-envelope"));

	uint64_t wait_seconds = 0;
	CURL *curl = curl_for(address);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, envelope);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, POST_SECONDS);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_rate_limits);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &wait_seconds);

	long status = 0;
	curl_off_t retry_after = 0;
	CURLcode result = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
	curl_easy_cleanup(curl);
	curl_slist_free_all(headers);
	reply->numbers[0] = status;
	reply->numbers[1] = wait_seconds ?: (uint64_t)MAX(retry_after, 0);
	if (result == CURLE_OK)
		return 0;
	reply_with_text(reply, text_copy(curl_easy_strerror(result)));
	return -EIO;
}

int main(void)
{
	static job_function *const jobs[JOB_COUNT] = {
		[ASK_DOWNLOAD] = job_download, [ASK_POST_ENVELOPE] = job_post_envelope
	};
	return serve(jobs, NULL, CALLS_OF_READER | CALLS_OF_TRACER | CALLS_OF_COURIER);
}
