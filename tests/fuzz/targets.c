/* libFuzzer targets for the parsers of corecatch. FUZZ_TARGET names the one that is built. */
#undef NDEBUG
#include <assert.h>
#include <signal.h>
#include <zstd.h>

#include "answer/ask_tracer.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/times.h"
#include "config/config.h"
#include "contents/contents.h"
#include "crash/packed.h"
#include "daemon/oom/kills.h"
#include "elfcore/linkmap.h"
#include "elfcore/relevance.h"
#include "elfcore/selection.h"
#include "handler/release/lingering.h"
#include "packer/jobs.h"
#include "process/cgroup.h"
#include "process/last_words.h"
#include "process/maps.h"
#include "runtime/go_table.h"
#include "runtime/printed.h"
#include "store/index.h"
#include "store/records.h"
#include "texts/containers.h"
#include "texts/launch.h"
#include "texts/logs.h"
#include "texts/script.h"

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
	cgroup_parse(text, "/missing", &names);
	ring_is_idle(text);
	text_field_number(text, "CoreDumping:");
	/* Both become parts of paths. LXC and systemd-nspawn give a container a name in place of an ID. */
	assert(!strchr(names.pod_uid ?: "", '/') && !strchr(names.container_id ?: "", '/'));
	assert(cgroup_is_in_machine(&names) || strlen(names.container_id ?: "") % 64 == 0);

	AUTO(maps_free) struct maps maps = { 0 };
	AUTO_FILE FILE *file = fmemopen((void *)input.data, input.size, "r");
	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, fmemopen((void *)input.data, input.size, "r"));
	if (file)
		maps_parse(&maps, file, &mounts);
	FOREACH_N(mapping, maps.items, maps.count)
		assert(maps_find(&maps, mapping->memory.start) == mapping);
}

/* In these the input is an address space, in which every symbol lies at an address of its own near the start. */
static uint64_t find_symbol(void *context, const char *library, const char *name)
{
	static const char *const names[] = { "__abort_msg", "Py_Version", "PyCode_Type", "PyAIter_Check",
		                             "_PyRuntime" };
	(void)context, (void)library;
	for (size_t i = 0; i < COUNT(names); i++)
		if (streq(names[i], name))
			return 8 * (i + 1);
	return 0;
}

static bool is_constant(void *context, uint64_t address)
{
	(void)context;
	return address % 3 == 0;
}

static const char *name_at(void *context, uint64_t address)
{
	static const char *const names[] = { NULL, "__si_class_type_info", "__vmi_class_type_info",
		                             "runtime.throw.func1" };
	(void)context;
	return names[address % COUNT(names)];
}

/* Asks the runtimes once for each frame that sends one of them on its way. */
static void explain_all(struct scene scene)
{
	static const char *const functions[] = {
		"abort",
		"__cxa_throw",
		"runtime.fatalpanic",
		"runtime.fatalthrow",
		"V8_Fatal",
		"rust_panic",
		"node::Assert",
		"node::OOMErrorHandler",
		"alloc::rust_oom",
		"Py_FatalError",
		"__asan_report",
		"__ubsan_handle",
		"g_log",
		"g_assertion_message",
		"errfinish",
		"_serverAssert",
		"_serverPanic",
		"v8::base::OS::Abort Isolate::Throw",
	};
	AUTO(evidence_free) struct evidence evidence = { 0 };
	scene.evidence = &evidence;
	FOREACH(function, functions) {
		struct stack_frame frames[] = { { .function = (char *)*function },
			                        { .function = (char *)"runtime.throw",
			                          .module = (char *)"libcoreclr.so",
			                          .address = 256,
			                          .stack_pointer = 512 } };
		scene.frames = &(struct frames){ frames, COUNT(frames) };
		struct explanation found = runtimes_explain(&scene);
		assert(strlen(found.message ?: "") <= MESSAGE_MAX_BYTES && found.frames.count <= STACK_MAX_FRAMES);
		free(found.message);
		free(found.kind);
		frames_free(&found.frames);
	}
}

static struct scene make_scene(struct bytes *memory)
{
	return (struct scene){
		.memory = { read_bytes, memory },
		.has_heap = true,
		.is_64_bit = true,
		.symbols = { .find = find_symbol, .name_at = name_at, .is_constant = is_constant },
		.calls = architecture_of_machine()->calls,
		.is_own_abort = true,
		.signal = SIGABRT,
		.stack_pointer = 128,
		.thread_variables = { .end = 512 },
		.goroutine = 64,
		.output = "",
		.error_report = "",
	};
}

static void check_script_threads(struct scene scene)
{
	AUTO(script_threads_free) struct script_threads threads = runtimes_find_script_threads(&scene);
	FOREACH_N(thread, threads.items, threads.count)
		assert(thread->frames.count <= STACK_MAX_FRAMES);
}

TARGET fuzz_runtimes(struct bytes input)
{
	explain_all(make_scene(&input));
}

TARGET fuzz_python(struct bytes input)
{
	check_script_threads(make_scene(&input));
}

/* moduledata lies at 0. */
TARGET fuzz_go_table(struct bytes input)
{
	struct go_table table;
	if (!go_table_open(&table, (struct source){ read_bytes, &input }, 0))
		return;
	for (uint64_t address = table.text; address - table.text < 64; address += 7) {
		struct go_function function = go_table_find(&table, address);
		AUTO(frames_free) struct frames frames = { 0 };
		go_frame_bytes(&table, function, address);
		go_add_frames(&table, function, address, &frames);
		assert(frames.count > 0 && frames.count <= STACK_MAX_FRAMES);
	}
}

/* All that is read from text: the last output, an hs_err file, a pod's log, Go's build information, a script, a command
 * line. */
TARGET fuzz_reports(struct bytes input)
{
	AUTO_FREE char *text = must(strndup((const char *)input.data, input.size));
	struct scene scene = make_scene(&(struct bytes){ 0 });
	scene.output = text;
	scene.output_is_own = input.size % 2;
	scene.error_report = scene.output_is_own ? text : "";
	explain_all(scene);
	check_script_threads(scene);

	AUTO_FREE char *extracted = pod_log_extract(text, DAY), *package = NULL, *version = NULL;
	text_keep_last_lines(extracted, strlen(extracted), 100);
	assert(strlen(extracted) <= 100);
	AUTO_FREE char *excerpt = log_excerpt(text, 600);
	assert(strlen(excerpt) <= 600);
	go_parse_build_info(text, &package, &version);

	AUTO(text_list_free) struct text_list names = { 0 };
	text_list_add(&names, "server");
	script_ends_with(text, &names);

	free(launch_find_error_file(text, strlen(text), " ", 1));
	AUTO(text_list_free) struct text_list arguments = { 0 };
	for (char *rest = text, *word; (word = strsep(&rest, " "));)
		text_list_add(&arguments, "%s", word);
	launch_is_python_worker(&arguments);
	launch_find_shell_code(&arguments);
	for (enum interpreter interpreter = INTERPRETER_LOADER; interpreter < INTERPRETER_COUNT; interpreter++)
		launch_find_operand(interpreter, &arguments);
}

/* The tracer's reply, as the daemon takes it. */
TARGET fuzz_tracing(struct bytes input)
{
	AUTO_JSON json_t *reply = json_pack("{s:s%}", "record", input.data, input.size);
	AUTO_RECORD struct record *record = record_new(DAY);
	record->id = text_copy("seed");
	free(tracer_take_answer(record, reply));
	assert(!strchr(record->trace ?: "", '\033') && !record->core && record->uid == UNKNOWN);
}

/* The packer's side. What it says goes nowhere here: replies.c has the other side. */
TARGET fuzz_bundle(struct bytes input)
{
	static job_function *const jobs[] = { job_is_bundle, job_is_core, job_record, job_unpack, job_decompress };

	AUTO(message_free) struct message request = { .header.numbers = { true }, .fds = { child_buffer(""), -1 } };
	assert(pwrite_all(request.fds[0], input.data, input.size, 0) >= 0);
	FOREACH(job, jobs) {
		struct reply reply = { 0 };
		lseek(request.fds[0], 0, SEEK_SET);
		int r = (*job)(NULL, &request, &reply);
		assert(*job != job_record || r < 0 || reply.owned);
		free(reply.owned);
	}
}

/* A block's checksum would stop nearly every input, so the entries inside it are tried as well. */
TARGET fuzz_index(struct bytes input)
{
	struct store store = STORE_NONE;
	struct index_block block = { .compressed = must(malloc(ZSTD_compressBound(input.size))) };
	block.compressed_bytes =
		ZSTD_compress(block.compressed, ZSTD_compressBound(input.size), input.data, input.size, 1);
	index_unpack_block(&store, &block, RECORD_SUMMARY, NULL, NULL);

	AUTO_RECORD struct record *record = record_unpack((const char *)input.data, input.size, RECORD_SUMMARY);
	if (record)
		free(record_format(record, RECORD_FOR_LISTING));
}

/* The files in which Docker and Podman keep their containers' names. */
TARGET fuzz_containers(struct bytes input)
{
	AUTO_FREE char *text = must(strndup((const char *)input.data, input.size));
	free(container_find_name(text, "c1"));
}

/* Each line is an entry of the kernel's log, and also a message of systemd-oomd. */
TARGET fuzz_oom(struct bytes input)
{
	AUTO(oom_report_free) struct oom_report kernels = { 0 }, oomds = { 0 };
	AUTO_FREE char *text = must(strndup((const char *)input.data, input.size));
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		AUTO(oom_kill_free) struct oom_kill kill = { 0 };
		if (!oom_take_kernel_entry(&kernels, line, &kill) && !oom_take_oomd_message(&oomds, line, &kill))
			continue;
		AUTO_RECORD struct record *record = oom_describe(&kill, 0, "/nonexistent");
		assert(record->cause && (kill.comm || kill.cgroup));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FUZZ_TARGET((struct bytes){ data, size });
	return 0;
}
