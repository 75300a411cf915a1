/* The reader never has the kernel's pipe. It says how much it wants to see, and the intake keeps what it is shown. */
#include "handler/opening.h"

#include "base/clock.h"

/* An ELF header is awaited. The rest of the first page is taken if it is there: it has the headers of most cores. */
#define FIRST_BYTES 64
#define BRIEF_WAIT_USEC (300 * MSEC)

struct showing {
	struct reader *reader;
	struct intake *intake;
	size_t shown_bytes;
};

static struct span take_unshown(struct showing *showing)
{
	const struct intake *intake = showing->intake;
	size_t shown_bytes = TAKE(showing->shown_bytes, intake->start_bytes);
	return (struct span){ .bytes = intake->start + shown_bytes, .length = intake->start_bytes - shown_bytes };
}

/* In pieces, so that the reader takes one in while the kernel sends the next. An empty one says that no more comes. */
static int show_more(void *context, const struct message *want)
{
	struct showing *showing = context;
	uint64_t length = want->header.numbers[0], deadline_usec = clock_deadline(BRIEF_WAIT_USEC);
	if (want->header.kind != SAY_WANT || length <= showing->shown_bytes)
		return -EPROTO;

	while (showing->shown_bytes < length) {
		uint64_t timeout_usec = UNLIMITED;
		if (want->header.numbers[1])
			timeout_usec = sub_or_zero(deadline_usec, clock_monotonic());
		intake_read_start(showing->intake, MIN(length, showing->shown_bytes + PIECE_MAX_BYTES), timeout_usec);

		struct span bytes = take_unshown(showing);
		int r = reader_give(showing->reader, bytes);
		if (r < 0 || bytes.length == 0)
			return r;
	}
	return 0;
}

int opening_read(struct reader *reader, struct intake *intake, struct core_facts *ret)
{
	if (intake_can_seek(intake))
		return core_facts_ask(reader, (struct request){ .job = ASK_OPEN_FILE, .file = &intake->fd }, ret);

	struct showing showing = { .reader = reader, .intake = intake };
	intake_read_start(intake, FIRST_BYTES, UNLIMITED);
	intake_read_start(intake, BLOCK_BYTES, 0);
	struct request request = {
		.job = ASK_OPEN_STREAM, .bytes = take_unshown(&showing), .take_notice = show_more, .context = &showing
	};
	int r = core_facts_ask(reader, request, ret);
	if (r >= 0 && ret->summary.has_all_notes && ret->summary.notes.end > intake->start_bytes) {
		core_facts_free(ret);
		return reader_reject(reader);
	}
	return r;
}
