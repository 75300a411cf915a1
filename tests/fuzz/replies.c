/*
 * The privileged side, against a reader that says anything. The input's first byte chooses what is asked. The rest is
 * what the reader says: bytes as they are, or messages in a short form that gets past the first checks.
 */
#undef NDEBUG
#include <ftw.h>
#include <sys/socket.h>

#include "answer/bundle/unpack.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "handler/facts.h"
#include "handler/transfer.h"
#include "store/corefile/view.h"

#define MAX_MESSAGES 32
#define STREAM_BYTES 4096

struct input {
	const uint8_t *next;
	size_t left;
};

static struct span take(struct input *input, size_t length)
{
	struct span span = { .bytes = input->next, .length = MIN(length, input->left) };
	input->next += span.length;
	input->left -= span.length;
	return span;
}

static uint8_t take_byte(struct input *input)
{
	struct span span = take(input, 1);
	return span.length > 0 ? *(const uint8_t *)span.bytes : 0;
}

/* Mostly small, and sometimes at the very end of the range. */
static uint64_t take_number(struct input *input)
{
	uint8_t form = take_byte(input), value = take_byte(input);
	return form == UINT8_MAX ? UINT64_MAX - value : (uint64_t)value << (form % 64);
}

/* Facts that start out sound, and of which the input changes some words. */
static void say_facts(struct channel channel, struct input *input)
{
	struct {
		struct core_summary summary;
		struct segment segments[2];
		uint64_t thread_pointer;
	} facts = {
		.summary = { .word_bytes = 8,
		             .core_bytes = MIB,
		             .notes = { 32, 64 },
		             .segment_count = 2,
		             .thread_count = 1,
		             .has_notes = true,
		             .has_all_notes = true },
		.segments = { { .memory = { 4096, 8192 }, .offset = 4096 },
		              { .memory = { 8192, 12288 }, .offset = 8192 } },
	};
	memset(facts.summary.comm, 'x',
	       offsetof(struct core_summary, auxv_bytes) - offsetof(struct core_summary, comm));

	const size_t near[] = { 0, offsetof(struct core_summary, auxv_bytes), sizeof(facts) - 32 * sizeof(uint64_t) };
	for (unsigned changes = take_byte(input) % 8; changes > 0; changes--) {
		uint8_t place = take_byte(input);
		uint64_t number = take_number(input);
		memcpy((char *)&facts + near[place % COUNT(near)] + place / 8 * sizeof(number), &number,
		       sizeof(number));
	}
	message_send(channel, (struct message_header){ .kind = SAY_DONE }, &(struct span){ &facts, sizeof(facts) }, 1,
	             NULL, 0);
}

static void say_message(struct channel channel, struct input *input)
{
	static const char *const starts[] = { "", "core", "sysroot/", "libraries/../", "/", "../" };

	uint8_t form = take_byte(input);
	if (form % 8 == 7) {
		say_facts(channel, input);
		return;
	}
	struct message_header header = { .kind = SAY_DONE + form % 8 };
	header.numbers[0] = take_number(input);
	header.numbers[1] = take_number(input);
	if (form & 8)
		header.error = (int64_t)take_number(input);
	struct span parts[] = { span_of_text(starts[form / 16 % COUNT(starts)]), take(input, take_byte(input)) };
	message_send(channel, header, parts, COUNT(parts), NULL, 0);
}

static void ask_for_facts(struct reader *reader)
{
	static const char stream[STREAM_BYTES];
	int ends[2];
	assert(pipe(ends) == 0 && write_all(ends[1], stream, sizeof(stream)) == 0 && close(ends[1]) == 0);
	AUTO_CLOSE int fd = ends[0];
	AUTO(intake_close) struct intake intake;
	intake_open(&intake, fd, clock_monotonic());

	AUTO(core_facts_free) struct core_facts core = CORE_FACTS_NONE;
	if (intake_ask_facts(&intake, reader, &core) < 0 || core.summary.head_status != HEAD_VALID)
		return;
	assert(!core.summary.has_all_notes || core.summary.notes.end <= intake.start_bytes);
	assert(core.summary.tail_bytes <= sizeof(core.summary.tail) && core.summary.core_bytes <= INT64_MAX);
	FOREACH_SEGMENT(segment, &core)
		assert(segment->offset <= core.summary.core_bytes &&
		       segment->file_bytes <= core.summary.core_bytes - segment->offset);

	AUTO_RECORD struct record *record = record_new(DAY), *again = NULL;
	describe_core(record, &core, reader);
	record->id = text_copy("id");
	AUTO_FREE char *text = record_format(record, RECORD_FOR_STORE);
	assert(record_parse(text, strlen(text), "id", RECORD_WHOLE, &again) == 0);
}

static void ask_for_stacks(struct reader *reader)
{
	struct core_facts core = { .summary.core_bytes = MIB };
	AUTO_CLOSE int fd =
		stacks_ask(&(struct stacks_origin){ .reader = reader, .core = &core }, MIB, &(uint64_t){ 0 });
	assert(fd < 0 || (uint64_t)lseek(fd, 0, SEEK_END) <= MIB);
}

static void ask_for_parts(struct reader *reader)
{
	struct stream_parts parts;
	stream_parts_open(&parts, reader);
	assert(ranges_bytes(&parts.wanted) <= WANTED_PARTS_MAX_BYTES);
	ranges_free(&parts.wanted);
}

static void ask_about_files(struct reader *reader)
{
	AUTO(named_ranges_free) struct named_ranges files = { 0 };
	named_ranges_ask(reader, ASK_MAPPED_FILES, &files);
	AUTO(ranges_free) struct ranges memory = { 0 };
	FOREACH_N(file, files.items, files.count)
		*APPEND(memory.items, memory.count) = file->memory;
	AUTO_FREE size_t *order = files_rank(reader, (struct request){ 0 }, &memory);
	FOREACH_N(index, order, files.count)
		assert(*index < files.count);

	struct first_page page;
	if (first_page_ask(reader, 0, &page))
		assert(page.build_id.end <= sizeof(page.bytes));
}

static void ask_for_records(struct reader *reader)
{
	AUTO_CLOSE int fd = child_buffer("");
	AUTO_RECORD struct record *brief = foreign_read_brief_record(reader, fd, "id"), *whole = NULL;
	AUTO_FREE char *failure = foreign_read_record(reader, fd, true, &whole);
	assert(!failure != !whole);
}

static int check_unpacked(const char *path, const struct stat *file, int type, struct FTW *place)
{
	(void)type;
	assert(S_ISREG(file->st_mode) || S_ISDIR(file->st_mode));
	assert(place->level != 1 || streq(path_basename(path), "inside"));
	return 0;
}

/* Only plain files appear, and none outside the folder. */
static void ask_to_unpack(struct reader *reader)
{
	char path[] = "/dev/shm/corecatch-fuzz.XXXXXX";
	assert(mkdtemp(path));
	AUTO_CLOSE int dir_fd = open_at(AT_FDCWD, path, O_PATH, 0), fd = child_buffer("");
	mkdirat(dir_fd, "inside", 0700);
	AUTO_CLOSE int inside_fd = open_at(dir_fd, "inside", O_PATH, 0);
	free(bundle_unpack(reader, fd, inside_fd, (struct progress){ 0 }));
	nftw(path, check_unpacked, 8, FTW_PHYS);
	remove_tree(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const askers[])(struct reader * reader) = {
		ask_for_facts, ask_for_stacks, ask_for_parts, ask_about_files, ask_for_records, ask_to_unpack,
	};

	log_set_targets(0);
	int ends[2];
	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	AUTO_CLOSE int its_fd = ends[1];
	AUTO(reader_close) struct reader reader = READER_NEW;
	reader.fd = ends[0];
	reader.pid = getpid(); /* so that none is started; without a pidfd none is killed */

	struct input input = { .next = data, .left = size };
	uint8_t choice = take_byte(&input);
	if (choice >= 224)
		write_all(its_fd, input.next, input.left);
	for (unsigned i = 0; choice < 224 && i < MAX_MESSAGES && input.left > 0; i++)
		say_message((struct channel){ .fd = its_fd }, &input);
	shutdown(its_fd, SHUT_WR);
	askers[choice % COUNT(askers)](&reader);
	return 0;
}
