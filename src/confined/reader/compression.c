/* Compresses a stored core, checks the result, and gives it back as it was. */
#include "contents/extract.h"
#include "reader/jobs.h"

#define LEVEL 3

int job_compress(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(corefile_close) struct corefile raw = COREFILE_NONE;
	int r = corefile_open(&raw, request->fds[0], false);
	if (r < 0)
		return r;

	AUTO(compressor_close) struct compressor compressor;
	compressor_open(&compressor, sink_of_pieces(), LEVEL, 1);
	r = contents_copy(&raw, compressor_sink(&compressor), 1);
	if (r == 0)
		r = compressor_finish(&compressor, raw.size_bytes);
	reply->numbers[0] = compressor.compressed_bytes;
	return r;
}

int job_compare(void *state, struct message *request, struct reply *reply)
{
	(void)state, (void)reply;
	AUTO(corefile_close) struct corefile compressed = COREFILE_NONE, raw = COREFILE_NONE;
	int r = corefile_open(&compressed, request->fds[0], true);
	if (r >= 0)
		r = corefile_open(&raw, request->fds[1], false);
	if (r < 0)
		return r;
	return contents_compare(&compressed, &raw);
}

int job_extract(void *state, struct message *request, struct reply *reply)
{
	(void)state, (void)reply;
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	int r = corefile_open(&file, request->fds[0], request->header.is_compressed);
	if (r < 0)
		return r;
	if (request->header.numbers[0])
		return extract_to_file(&file, request->fds[1], progress_of_job());
	return extract_to_stream(&file, request->fds[1], progress_of_job());
}
