/* What a reader tells of a core. Once one of these functions has succeeded, the bounds that are stated here hold. */
#pragma once

#include "base/arch.h"
#include "boundary/reader.h"

/*
 * Unless the headers are valid, only head_status and read_error are set. Otherwise the size fits in an off_t, the notes
 * and each segment's bytes lie within it, and the segments are in order of address and do not overlap. The texts end.
 */
struct core_facts {
	struct core_summary summary;
	const struct architecture *architecture;
	const struct segment *segments;
	const uint64_t *thread_pointers;
	char *reply; /* into which those two point */
};

#define CORE_FACTS_NONE ((struct core_facts){ .summary.head_status = HEAD_UNREADABLE })
#define FOREACH_SEGMENT(segment, core) FOREACH_N(segment, (core)->segments, (core)->summary.segment_count)

/* For the jobs whose reply is the facts. It sets the request's max_reply_bytes. */
int core_facts_ask(struct reader *reader, struct request request, struct core_facts *ret);
void core_facts_free(struct core_facts *facts);

/* A mapped file with its memory, or an entry of the link map with an address inside its object. */
struct named_range {
	struct range memory;
	char *name;
};

struct named_ranges {
	struct named_range *items;
	size_t count;
};

/* The job is ASK_MAPPED_FILES or ASK_LINK_MAP. */
int named_ranges_ask(struct reader *reader, enum message_kind job, struct named_ranges *ret);
/* NULL if none has the address. */
const struct named_range *named_ranges_find(const struct named_ranges *ranges, uint64_t address);
void named_ranges_free(struct named_ranges *ranges);

/* Where the reader is to take the memory for a stacks core from. */
struct stacks_origin {
	struct reader *reader;
	const struct core_facts *core;
	enum stacks_kind kind;
	bool wants_deep_key;
	/* As protocol.h says for each kind. */
	const int *memory_fd;
	struct ranges ranges;
};

/* Gives a file in memory, and the stack key or 0. -ENODATA if no memory could be read, -EFBIG past max_bytes. */
int stacks_ask(const struct stacks_origin *origin, uint64_t max_bytes, uint64_t *ret_key);

struct first_page {
	uint8_t bytes[BLOCK_BYTES];
	struct range build_id; /* within the page; empty if it has none */
};

/* False unless the core has the page at this address, and an ELF file starts with it. */
bool first_page_ask(struct reader *reader, uint64_t address, struct first_page *ret);
/* These two give it in hexadecimal, or NULL. The second takes a page of which only the bytes are known. */
char *first_page_build_id(const struct first_page *page);
char *build_id_ask(struct reader *reader, struct first_page *page);

/* False for what is no ELF file. The texts end, the IDs are hexadecimal, and the link has no slash. */
bool binary_facts_ask(struct reader *packer, int fd, bool wants_checksum, struct binary_facts *ret);

/*
 * files are the memory of each file, in order of address. Gives each one's index once, with those first that matter
 * most for a trace. The request may name a file that has the stacks. Without an answer it goes by the addresses.
 */
size_t *files_rank(struct reader *reader, struct request request, const struct ranges *files);
