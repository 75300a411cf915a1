/* The jobs on a stored core: its files and memory, and compressing it. */
#include "contents/extract.h"
#include "elfcore/linkmap.h"
#include "elfcore/relevance.h"
#include "reader/jobs.h"

#define NT_GO_BUILD_ID 4

static void put_named_range(FILE *out, struct range memory, const char *name)
{
	fwrite(&memory, sizeof(memory), 1, out);
	fwrite(name, strnlen(name, PATH_MAX), 1, out);
	fputc('\0', out);
}

static FILE *open_reply(struct reply *reply)
{
	return must(open_memstream((char **)&reply->owned, &reply->parts[0].length));
}

static void close_reply(struct reply *reply, FILE *out)
{
	fclose(out);
	reply->parts[0].bytes = reply->owned;
}

int job_mapped_files(void *state, struct message *request, struct reply *reply)
{
	const struct reading *reading = state;
	(void)request;
	FILE *out = open_reply(reply);
	FOREACH_N(file, reading->notes.files, reading->notes.file_count)
		put_named_range(out, file->memory, file->path);
	close_reply(reply, out);
	return 0;
}

int job_link_map(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	(void)request;
	AUTO(link_map_free) struct link_map map;
	link_map_read(&map, &reading->notes, core_memory_source(&reading->memory));

	FILE *out = open_reply(reply);
	FOREACH_N(entry, map.entries, map.count)
		put_named_range(out, (struct range){ .start = entry->dynamic_address }, entry->name);
	close_reply(reply, out);
	return 0;
}

/* Where in a file's first page its build ID is. Empty if it has none. */
static struct range find_build_id(const uint8_t *page)
{
	/* The end of a note's header, and the name behind it. The length of the ID comes just before. */
	static const struct {
		uint32_t type;
		char name[4];
	} marks[] = { { NT_GNU_BUILD_ID, "GNU" }, { NT_GO_BUILD_ID, "Go" } };

	FOREACH(mark, marks) {
		const uint8_t *found = memmem(page + EI_NIDENT, BLOCK_BYTES - EI_NIDENT, mark, sizeof(*mark));
		if (!found)
			continue;
		uint64_t start = found + sizeof(*mark) - page,
			 length = word_decode(found - sizeof(uint32_t), sizeof(uint32_t));
		return (struct range){ .start = start, .end = MIN(start + length, BLOCK_BYTES) };
	}
	return (struct range){ 0 };
}

int job_first_page(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	uint8_t *page = must(malloc(BLOCK_BYTES));
	reply->owned = page;
	int r = source_read(core_memory_source(&reading->memory), page, BLOCK_BYTES, request->header.numbers[0]);
	if (r < 0)
		return r;
	if (memcmp(page, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;

	struct range build_id = find_build_id(page);
	reply->numbers[0] = build_id.start;
	reply->numbers[1] = build_id.end;
	reply->parts[0] = (struct span){ .bytes = page, .length = BLOCK_BYTES };
	return 0;
}

int job_build_id(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	struct range build_id = find_build_id((const uint8_t *)request->bytes);
	reply->numbers[0] = build_id.start;
	reply->numbers[1] = build_id.end;
	return 0;
}

int job_rank(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	struct stacks stacks = { .head = &reading->head,
		                 .notes = &reading->notes,
		                 .memory = core_memory_source(&reading->memory) };

	AUTO(corefile_close) struct corefile dump = COREFILE_NONE;
	AUTO(parsed_core_close) struct parsed_core parsed = { 0 };
	if (corefile_open(&dump, request->fds[0], request->header.is_compressed) >= 0 &&
	    parsed_core_open(&parsed, &dump) >= 0)
		stacks.memory = parsed.memory;

	struct ranges files = ranges_of(request);
	reply->owned = files_by_relevance(&stacks, &files);
	reply->parts[0] = (struct span){ .bytes = reply->owned, .length = files.count * sizeof(size_t) };
	return 0;
}

int job_memory(void *state, struct message *request, struct reply *reply)
{
	struct reading *reading = state;
	uint64_t address = request->header.numbers[0], length = request->header.numbers[1];
	reply->owned = must(malloc(length + 1));
	int r = source_read(core_memory_source(&reading->memory), reply->owned, length, address);
	if (r < 0)
		return r;
	reply->parts[0] = (struct span){ .bytes = reply->owned, .length = length };
	return 0;
}

/* Compresses a stored core, checks the result, and gives it back as it was. */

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
