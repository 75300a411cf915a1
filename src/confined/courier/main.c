/*
 * corecatch-courier: the one confined program that may use the network. It fetches what an address gives, with libcurl.
 * It is handed no file, and never sees a crash.
 */
#include <curl/curl.h>

#include "base/text.h"
#include "build.h"
#include "sandbox/serve.h"

#define CONNECT_SECONDS 10L
/* A server may need so long to find a file in its packages, before it sends the first byte. */
#define SILENCE_SECONDS 90L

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

static int job_download(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	struct transfer transfer = { .max_bytes = request->header.numbers[0] };
	CURL *curl = must(curl_easy_init());
	curl_easy_setopt(curl, CURLOPT_URL, request->bytes);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "corecatch/" VERSION);
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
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
	if (status == 404 || result == CURLE_FILE_COULDNT_READ_FILE)
		return -ENOENT;
	if (result == CURLE_FILESIZE_EXCEEDED || transfer.bytes > transfer.max_bytes)
		return -EFBIG;
	if (result == CURLE_HTTP_RETURNED_ERROR)
		reply_with_text(reply, text_format("it answered with status %ld", status));
	else
		reply_with_text(reply, text_copy(curl_easy_strerror(result)));
	return -EIO;
}

int main(void)
{
	static job_function *const jobs[JOB_COUNT] = { [ASK_DOWNLOAD] = job_download };
	return serve(jobs, NULL, CALLS_OF_COURIER);
}
