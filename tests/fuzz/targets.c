/* libFuzzer targets for the parsers of corecatch. FUZZ_TARGET names the one that is built. */
#undef NDEBUG
#include <assert.h>

#include "archive/seekable.h"
#include "base/clock.h"
#include "base/text.h"
#include "config/config.h"
#include "elfcore/linkmap.h"
#include "elfcore/relevance.h"
#include "process/cgroup.h"
#include "process/maps.h"
#include "store/records.h"

#define TARGET static __attribute__((unused)) void

struct bytes {
	const uint8_t *data;
	size_t size;
};

static int read_bytes(void *context, void *buffer, size_t length, uint64_t position)
{
	const struct bytes *bytes = context;
	if (position > bytes->size || length > bytes->size - position)
		return -ENODATA;
	memcpy(buffer, bytes->data + position, length);
	return 0;
}

static int check_within(void *limit, const void *data, size_t length, uint64_t offset)
{
	assert(offset + length <= *(uint64_t *)limit);
	return hash_bytes(0, data, length) == 1 ? -EIO : 0; /* reads every byte, for ASan's sake */
}

TARGET fuzz_core(struct bytes input)
{
	struct source file = { read_bytes, &input };
	AUTO(core_head_free) struct core_head head = { 0 };
	AUTO(core_notes_free) struct core_notes notes = { 0 };
	if (core_head_read(&head, file) != HEAD_VALID || range_bytes(head.notes) > input.size ||
	    core_notes_read(&notes, &head, file) < 0)
		return;

	struct core_memory memory = { &head, file, true };
	AUTO(stacks_free) struct stacks stacks = { &head, &notes, core_memory_source(&memory) };
	stacks_select(&stacks);
	uint64_t limit = stacks_bytes(&stacks);
	stacks_write(&stacks, (struct sink){ check_within, &limit }, &(uint64_t){ 0 });

	AUTO(ranges_free) struct ranges files = { 0 };
	FOREACH_N(each, notes.files, notes.file_count)
		*APPEND(files.items, files.count) = each->memory;
	AUTO_FREE size_t *order = files_by_relevance(&stacks, &files);
	FOREACH_N(index, order, files.count)
		assert(*index < files.count);
}

/* The input is an address space. Its first byte gives the class, and its program headers are at 8. */
TARGET fuzz_linkmap(struct bytes input)
{
	static const uint64_t wide[] = { AT_PHDR, 8, AT_PHNUM, 2 };
	static const uint32_t narrow[] = { AT_PHDR, 8, AT_PHNUM, 2 };

	bool is_wide = input.size == 0 || input.data[0] != ELFCLASS32;
	struct core_notes notes = { .word_bytes = is_wide ? 8 : 4,
		                    .auxv = is_wide ? (const void *)wide : narrow,
		                    .auxv_bytes = is_wide ? sizeof(wide) : sizeof(narrow) };
	AUTO(link_map_free) struct link_map map;
	link_map_read(&map, &notes, (struct source){ read_bytes, &input });
	assert(map.count <= LINK_MAP_MAX_ENTRIES);
}

TARGET fuzz_config(struct bytes input)
{
	AUTO(config_free) struct config config;
	config_init(&config);
	config_parse(&config, "fuzz", (const char *)input.data, input.size);

	FOREACH_N(section, config.sections, config.section_count) {
		struct settings settings = config_settings(&config, section);
		AUTO_FREE char **words = command_split(settings.command ?: "");
		assert(words);
	}
	for (const struct setting *setting = setting_table; setting->key; setting++) {
		AUTO_JSON json_t *value = setting_to_json(setting, &config.settings, GIB);
		assert(value);
	}
}

TARGET fuzz_record(struct bytes input)
{
	AUTO_FREE char *text = must(strndup((const char *)input.data, input.size)), *escaped = text_escape(text);
	AUTO_FREE char *back = text_unescape(escaped), *printable = text_printable(text);
	assert(streq(back, text) && !strpbrk(printable, "\033\n"));
	time_parse(text, DAY, &(uint64_t){ 0 });

	AUTO_RECORD struct record *record = NULL;
	if (record_parse(text, strlen(text), "seed", input.size % 2 ? RECORD_BRIEF : RECORD_WHOLE, &record) < 0)
		return;
	assert(!strchr(crash_core(record) ?: "", '/'));
	time_label(record_time(record));
	crash_forget_core(record, "gone");
	AUTO_RECORD struct record *shown = crash_with_paths(&(struct store){ .path = "/" }, record), *again = NULL;

	/* What was read can be written, and read again. */
	AUTO_FREE char *written = record_format(shown, RECORD_FOR_STORE);
	assert(record_parse(written, strlen(written), "seed", RECORD_WHOLE, &again) == 0);
}

TARGET fuzz_seektable(struct bytes input)
{
	static struct decompressor decompressor; /* its buffers are too large to make anew for each input */
	struct source file = { read_bytes, &input };
	AUTO(seek_table_free) struct seek_table table = { 0 };
	if (seek_table_read(&table, file, input.size) < 0)
		return;

	FOREACH_N(frame, table.frames, MIN(table.count, 16U))
		if (decompressor_load(&decompressor, file, frame) >= 0)
			assert(decompressor.zeros ? frame_is_zeros(frame, file)
			                          : range_bytes(frame->plain) <= FRAME_DATA_BYTES);
	decompressor.frame = NULL;
}

TARGET fuzz_proc(struct bytes input)
{
	AUTO_FREE char *text = must(strndup((const char *)input.data, input.size));
	AUTO(cgroup_names_free) struct cgroup_names names;
	cgroup_parse(text, &names);
	cgroup_memory_room(text, -1);
	text_field_number(text, "CoreDumping:");
	assert(!strchr(names.pod_uid ?: "", '/') && strlen(names.container_id ?: "") % 64 == 0);

	AUTO(maps_free) struct maps maps = { 0 };
	AUTO_FILE FILE *file = fmemopen((void *)input.data, input.size, "r");
	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, fmemopen((void *)input.data, input.size, "r"));
	if (file)
		maps_parse(&maps, file, &mounts);
	FOREACH_N(mapping, maps.items, maps.count)
		assert(maps_find(&maps, mapping->memory.start) == mapping);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FUZZ_TARGET((struct bytes){ data, size });
	return 0;
}
