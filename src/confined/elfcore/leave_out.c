/* Makes the headers of a core that lacks the data of some segments. */
#include "elfcore/head.h"

struct gaps {
	const struct ranges *ranges;
	uint64_t *bytes_before; /* for each range, and for the end */
};

static size_t first_gap_from(const struct gaps *gaps, uint64_t offset)
{
	return range_search(gaps->ranges->items, gaps->ranges->count, sizeof(struct range), offset);
}

static uint64_t move_up(const struct gaps *gaps, uint64_t offset)
{
	return offset - gaps->bytes_before[first_gap_from(gaps, offset)];
}

static bool is_left_out(const struct gaps *gaps, uint64_t offset)
{
	size_t index = first_gap_from(gaps, offset);
	return index < gaps->ranges->count && gaps->ranges->items[index].start == offset;
}

static void change_raw_headers(const struct core_head *head, uint8_t *raw, const struct gaps *gaps)
{
	for (uint64_t i = 0; i < head->header_count; i++) {
		uint8_t *place = raw + head->ehdr.e_phoff + i * head->ehdr.e_phentsize;
		Elf64_Phdr phdr = phdr_decode(place, head->word_bytes);
		if (is_left_out(gaps, phdr.p_offset))
			phdr.p_filesz = 0;
		phdr.p_offset = move_up(gaps, phdr.p_offset);
		phdr_encode(place, &phdr, head->word_bytes);
	}
	ehdr_encode(raw, &head->ehdr, head->word_bytes);
}

void core_head_leave_out(struct core_head *head, uint8_t *raw, const struct ranges *left_out)
{
	AUTO_FREE uint64_t *bytes_before = must(calloc(left_out->count + 1, sizeof(uint64_t)));
	for (size_t i = 0; i < left_out->count; i++)
		bytes_before[i + 1] = bytes_before[i] + range_bytes(left_out->items[i]);
	struct gaps gaps = { .ranges = left_out, .bytes_before = bytes_before };

	FOREACH_N(segment, head->segments, head->segment_count) {
		if (is_left_out(&gaps, segment->offset))
			segment->file_bytes = 0;
		segment->offset = move_up(&gaps, segment->offset);
	}
	head->core_bytes = move_up(&gaps, head->core_bytes);
	head->ehdr.e_shoff = move_up(&gaps, head->ehdr.e_shoff);
	change_raw_headers(head, raw, &gaps);
}
