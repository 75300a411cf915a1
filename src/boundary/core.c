/* The checks of what a reader says about a core. */
#include "boundary/core.h"

#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"

/* A thread's note has more than 100 bytes. */
#define MAX_THREADS (CORE_MAX_NOTES_BYTES / 100)
#define MAX_FACTS_BYTES \
	(sizeof(struct core_summary) + CORE_MAX_SEGMENTS * sizeof(struct segment) + MAX_THREADS * sizeof(uint64_t))
/* Beside the core's own bytes, a stacks core has a header for each range. */
#define MAX_OVERHEAD_BYTES (8 * MIB)
#define MAX_STACKS_BYTES (2 * GIB)
#define MAX_NAMES_BYTES (64 * MIB)

static bool summary_is_sound(const struct core_summary *summary, uint64_t reply_bytes)
{
	if (summary->segment_count > CORE_MAX_SEGMENTS || summary->thread_count > MAX_THREADS)
		return false;
	if (reply_bytes != sizeof(*summary) + summary->segment_count * sizeof(struct segment) +
	                           summary->thread_count * sizeof(uint64_t))
		return false;
	if (summary->word_bytes != sizeof(uint32_t) && summary->word_bytes != sizeof(uint64_t))
		return false;
	if (summary->core_bytes == 0 || summary->core_bytes > INT64_MAX)
		return false;
	if (summary->notes.start > summary->notes.end || summary->notes.end > summary->core_bytes)
		return false;
	return summary->auxv_bytes <= sizeof(summary->auxv) &&
	       summary->tail_bytes <= MIN(sizeof(summary->tail), summary->core_bytes);
}

static bool segments_are_sound(const struct core_facts *facts)
{
	uint64_t lowest_free = 0;
	FOREACH_SEGMENT(segment, facts) {
		if (segment->memory.start < lowest_free || range_bytes(segment->memory) == 0 ||
		    segment->file_bytes > range_bytes(segment->memory) ||
		    add_or_max(segment->offset, segment->file_bytes) > facts->summary.core_bytes)
			return false;
		lowest_free = segment->memory.end;
	}
	return true;
}

/* The notes have 32 bits for each, and a record cannot hold every larger number. */
static void forget_absurd_ids(struct core_summary *summary)
{
	uint64_t *ids[] = { &summary->pid,        &summary->uid,        &summary->gid,        &summary->signal,
		            &summary->sender_pid, &summary->sender_uid, &summary->system_call };
	FOREACH(id, ids)
		if (**id > UINT32_MAX)
			**id = UNKNOWN;
}

int core_facts_ask(struct reader *reader, struct request request, struct core_facts *ret)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	request.max_reply_bytes = MAX_FACTS_BYTES;
	int r = reader_ask(reader, &request, &reply);
	if (r != 0)
		return r;

	struct core_facts facts = { .reply = reply.bytes };
	struct core_summary *summary = &facts.summary;
	if (reply.header.length < sizeof(*summary))
		return reader_reject(reader);
	memcpy(summary, reply.bytes, sizeof(*summary));
	if (summary->head_status > HEAD_CORRUPT || summary->read_error > 0 || summary->read_error < -INT16_MAX)
		return reader_reject(reader);
	if (summary->head_status != HEAD_VALID) {
		*ret = (struct core_facts){ .summary = { .head_status = summary->head_status,
			                                 .read_error = summary->read_error } };
		return 0;
	}
	if (!summary_is_sound(summary, reply.header.length))
		return reader_reject(reader);

	facts.segments = (const struct segment *)(reply.bytes + sizeof(*summary));
	facts.thread_pointers = (const uint64_t *)(facts.segments + summary->segment_count);
	if (!segments_are_sound(&facts))
		return reader_reject(reader);

	facts.architecture = architecture_find(summary->machine, summary->word_bytes);
	forget_absurd_ids(summary);
	summary->comm[sizeof(summary->comm) - 1] = '\0';
	summary->arguments[sizeof(summary->arguments) - 1] = '\0';
	summary->exe[sizeof(summary->exe) - 1] = '\0';
	summary->system[sizeof(summary->system) - 1] = '\0';
	reply.bytes = NULL;
	*ret = facts;
	return 0;
}

void core_facts_free(struct core_facts *facts)
{
	free(facts->reply);
	*facts = CORE_FACTS_NONE;
}

int named_ranges_ask(struct reader *reader, enum message_kind job, struct named_ranges *ret)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	int r = reader_ask(reader, &(struct request){ .job = job, .max_reply_bytes = MAX_NAMES_BYTES }, &reply);
	if (r != 0)
		return r;

	/* Each is a range, and then a name with its NUL. */
	AUTO(named_ranges_free) struct named_ranges ranges = { 0 };
	for (size_t at = 0; at < reply.header.length;) {
		if (reply.header.length - at <= sizeof(struct range) || ranges.count == CORE_MAX_SEGMENTS)
			return reader_reject(reader);
		const char *name = reply.bytes + at + sizeof(struct range);
		struct named_range *item = APPEND(ranges.items, ranges.count);
		memcpy(&item->memory, reply.bytes + at, sizeof(struct range));
		item->name = must(strndup(name, PATH_MAX));
		at += sizeof(struct range) + strlen(name) + 1;
	}
	*ret = TAKE(ranges, (struct named_ranges){ 0 });
	return 0;
}

const struct named_range *named_ranges_find(const struct named_ranges *ranges, uint64_t address)
{
	FOREACH_N(item, ranges->items, ranges->count)
		if (range_has(item->memory, address))
			return item;
	return NULL;
}

void named_ranges_free(struct named_ranges *ranges)
{
	FOREACH_N(item, ranges->items, ranges->count)
		free(item->name);
	free(ranges->items);
	*ranges = (struct named_ranges){ 0 };
}

/* Gives the most that the reader will write. */
static int choose_stacks(const struct stacks_origin *origin, uint64_t *ret_bytes, uint64_t *ret_key)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_CHOOSE_STACKS,
		.numbers = { origin->kind, origin->wants_deep_key },
		.file = origin->memory_fd,
		.bytes = { .bytes = origin->ranges.items, .length = origin->ranges.count * sizeof(struct range) },
	};
	int r = reader_ask(origin->reader, &request, &reply);
	if (r < 0)
		return r;
	if (reply.header.numbers[0] > MIN(origin->core->summary.core_bytes + MAX_OVERHEAD_BYTES, MAX_STACKS_BYTES))
		return reader_reject(origin->reader);
	*ret_bytes = reply.header.numbers[0];
	*ret_key = reply.header.numbers[1];
	return 0;
}

static int write_without_zeros(void *fd, const void *data, size_t length, uint64_t offset)
{
	return MIN(pwrite_sparse(*(const int *)fd, data, length, offset), 0);
}

int stacks_ask(const struct stacks_origin *origin, uint64_t max_bytes, uint64_t *ret_key)
{
	uint64_t chosen_bytes = 0;
	int r = choose_stacks(origin, &chosen_bytes, ret_key);
	if (r < 0)
		return r;
	if (chosen_bytes > max_bytes)
		return -EFBIG;

	AUTO_CLOSE int fd = memfd_create("corecatch-stacks", MFD_CLOEXEC);
	if (fd < 0)
		return last_error();
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_WRITE_STACKS,
		                   .sink = { .write = write_without_zeros, .context = &fd },
		                   .max_output_bytes = chosen_bytes };
	r = reader_ask(origin->reader, &request, &reply);
	if (r < 0)
		return r;

	uint64_t size_bytes = reply.header.numbers[0];
	if (size_bytes > chosen_bytes)
		return reader_reject(origin->reader);
	if (size_bytes == 0)
		return -ENODATA;
	r = file_resize(fd, size_bytes);
	if (r < 0)
		return r;
	return TAKE(fd, -1);
}

bool first_page_ask(struct reader *reader, uint64_t address, struct first_page *ret)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_FIRST_PAGE, .numbers = { address }, .max_reply_bytes = BLOCK_BYTES };
	if (reader_ask(reader, &request, &reply) != 0)
		return false;

	struct range build_id = { .start = reply.header.numbers[0], .end = reply.header.numbers[1] };
	if (reply.header.length != BLOCK_BYTES || build_id.start > build_id.end || build_id.end > BLOCK_BYTES) {
		reader_reject(reader);
		return false;
	}
	memcpy(ret->bytes, reply.bytes, BLOCK_BYTES);
	ret->build_id = build_id;
	return true;
}

char *first_page_build_id(const struct first_page *page)
{
	char *id = NULL;
	for (uint64_t i = 0; i < MIN(range_bytes(page->build_id), (uint64_t)BUILD_ID_MAX_BYTES); i++)
		text_append(&id, "%02x", page->bytes[page->build_id.start + i]);
	return id;
}

char *build_id_ask(struct reader *reader, struct first_page *page)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_BUILD_ID, .bytes = { .bytes = page->bytes, .length = BLOCK_BYTES } };
	if (reader_ask(reader, &request, &reply) != 0)
		return NULL;
	page->build_id = range_overlap((struct range){ reply.header.numbers[0], reply.header.numbers[1] },
	                               (struct range){ .end = BLOCK_BYTES });
	return first_page_build_id(page);
}

/* It cuts a text that lacks its end, and empties one with a character that is not allowed. */
static void make_sound(char *text, size_t size, size_t (*span)(const char *, const char *), const char *characters)
{
	text[size - 1] = '\0';
	if (text[span(text, characters)])
		*text = '\0';
}

bool binary_facts_ask(struct reader *packer, int fd, bool wants_checksum, struct binary_facts *ret)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_BINARY_FACTS, .numbers = { wants_checksum }, .file = &fd, .max_reply_bytes = sizeof(*ret)
	};
	if (fd < 0 || reader_ask(packer, &request, &reply) != 0 || reply.header.length != sizeof(*ret))
		return false;

	memcpy(ret, reply.bytes, sizeof(*ret));
	make_sound(ret->build_id, sizeof(ret->build_id), strspn, HEX_DIGITS);
	make_sound(ret->shared_id, sizeof(ret->shared_id), strspn, HEX_DIGITS);
	make_sound(ret->link, sizeof(ret->link), strcspn, "/");
	make_sound(ret->shared_path, sizeof(ret->shared_path), strcspn, "");
	return true;
}

static bool has_each_index_once(const size_t *order, size_t count)
{
	AUTO_FREE bool *is_there = must(calloc(count + 1, sizeof(bool)));
	FOREACH_N(index, order, count)
		if (*index >= count || TAKE(is_there[*index], true))
			return false;
	return true;
}

size_t *files_rank(struct reader *reader, struct request request, const struct ranges *files)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	request.job = ASK_RANK;
	request.bytes = (struct span){ .bytes = files->items, .length = files->count * sizeof(struct range) };
	request.max_reply_bytes = files->count * sizeof(size_t);
	if (reader_ask(reader, &request, &reply) == 0) {
		if (reply.header.length == request.max_reply_bytes &&
		    has_each_index_once((const size_t *)reply.bytes, files->count))
			return (size_t *)TAKE(reply.bytes, NULL);
		reader_reject(reader);
	}

	/* The program lies lowest, and the libraries that it loaded first lie highest. */
	size_t *order = must(calloc(files->count + 1, sizeof(size_t)));
	for (size_t rank = 1; rank < files->count; rank++)
		order[rank] = files->count - rank;
	return order;
}
