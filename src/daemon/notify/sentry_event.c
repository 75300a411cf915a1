/* An event is made of named fields alone, so no memory, value, argument, variable or output can get into it. */
#include "daemon/notify/sentry.h"

#include "base/clock.h"
#include "base/io.h"
#include "build.h"
#include "store/bug_files.h"

/* With these, an event stays far below a server's limit of 1 MB. */
#define MAX_NAME_BYTES 200
#define MAX_MESSAGE_BYTES 2000
#define MAX_IMAGES 128

char *sentry_event_id(const struct record *record)
{
	AUTO_FREE char *text = text_format("%s\n%s\n%s\n%" PRIu64, record->id, record->hostname ?: "",
	                                   record->boot_id ?: "", record->received_usec);
	uint64_t first = hash_text(text);
	char *id = text_format("%016" PRIx64 "%016" PRIx64, first, hash_bytes(first, text, strlen(text)));
	/* It must look like a random UUID. */
	id[12] = '4';
	id[16] = '8';
	return id;
}

/* An empty text is left out. */
static void put_cut(json_t *object, const char *key, const char *text, size_t max_bytes)
{
	if (is_empty(text))
		return;
	AUTO_FREE char *cut = must(strndup(text, max_bytes));
	object_set_text(object, key, cut);
}

static void put_name(json_t *object, const char *key, const char *text)
{
	AUTO_FREE char *line = text_one_line(text ?: "");
	put_cut(object, key, line, MAX_NAME_BYTES);
}

static void put_address(json_t *object, const char *key, uint64_t address)
{
	json_object_set_new(object, key, json_sprintf("0x%" PRIx64, address));
}

/* A function and the calls that were inlined into it have one address. */
static bool shares_its_address(const struct record *record, const struct stored_frame *frame)
{
	const struct stored_frame *first = record->stack.items, *last = first + record->stack.count - 1;
	return frame->function && ((frame > first && frame[-1].address == frame->address) ||
	                           (frame < last && frame[1].address == frame->address));
}

/* Sentry wants the outermost first. */
static json_t *make_frames(const struct record *record)
{
	json_t *frames = must(json_array());
	FOREACH_N(frame, record->stack.items, record->stack.count) {
		json_t *object = must(json_pack("{s:b}", "in_app", frame->own));
		put_name(object, "function", frame->function);
		put_name(object, "package", frame->module);
		put_name(object, "filename", frame->file);
		if (frame->line != UNKNOWN)
			object_set_number(object, "lineno", frame->line);
		/* With the debug file, Sentry would put all the calls at an address in place of each frame that has it.
		 */
		if (frame->address == UNKNOWN)
			object_set_text(object, "platform", "other");
		else if (!shares_its_address(record, frame))
			put_address(object, "instruction_addr", frame->address);
		json_array_insert_new(frames, 0, object);
	}
	return frames;
}

/* The first 16 bytes of the build ID as a UUID, whose first three fields are read as little-endian numbers. */
static json_t *make_debug_id(const char *build_id)
{
	static const int order[] = { 3, 2, 1, 0, -1, 5, 4, -1, 7, 6, -1, 8, 9, -1, 10, 11, 12, 13, 14, 15 };

	AUTO_FREE char *padded = text_format("%s%032d", build_id, 0), *id = NULL;
	FOREACH(index, order) {
		if (*index < 0)
			text_append(&id, "-");
		else
			text_append(&id, "%.2s", padded + 2L * *index);
	}
	return json_string(id);
}

static void add_image(json_t *images, const struct binary *binary)
{
	const char *id = binary->build_id;
	if (is_empty(id) || id[strspn(id, HEX_DIGITS)] || is_empty(binary->path) ||
	    json_array_size(images) == MAX_IMAGES)
		return;
	json_t *image = must(json_pack("{s:s, s:o}", "type", "elf", "debug_id", make_debug_id(id)));
	put_name(image, "code_id", id);
	put_name(image, "code_file", binary->path);
	put_address(image, "image_addr", binary->memory.start);
	object_set_number(image, "image_size", range_bytes(binary->memory));
	json_array_append_new(images, image);
}

static bool is_on_stack(const struct record *record, const struct binary *binary)
{
	FOREACH_N(frame, record->stack.items, record->stack.count)
		if (range_has(binary->memory, frame->address))
			return true;
	return false;
}

static json_t *make_images(const struct record *record)
{
	json_t *images = must(json_array());
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (is_on_stack(record, binary))
			add_image(images, binary);
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (!is_on_stack(record, binary))
			add_image(images, binary);
	return images;
}

static json_t *make_exception(const struct record *record)
{
	uint64_t number = known_or(record->original_signal, known_or(record->signal, 0));
	struct label name = signal_label(number);
	json_t *exception = must(json_pack("{s:s, s:{s:s, s:b, s:{s:{s:I, s:s}}}}", "type", name.text, "mechanism",
	                                   "type", "signalhandler", "handled", false, "meta", "signal", "number",
	                                   (json_int_t)number, "name", name.text));

	AUTO_FREE char *value = text_format("%s %s", record->cause ?: "", record->message ?: "");
	put_cut(exception, "value", text_trim(value), MAX_MESSAGE_BYTES);
	if (record->stack.count == 0)
		return exception;

	json_t *trace = object_child(exception, "stacktrace");
	json_object_set_new(trace, "frames", make_frames(record));
	/* Sentry would take the first address that it gets for that of the fault, and not for a return address. */
	if (shares_its_address(record, record->stack.items))
		object_set_text(trace, "instruction_addr_adjustment", "all");
	return exception;
}

static void put_names(json_t *event, const struct record *record)
{
	AUTO_FREE char *service = record_service(record), *release = NULL;
	const char *program = program_name(record_program(record)),
		   *version = record->version ?: record_build_id(record);
	if (version)
		release = text_format("%s@%s", path_basename(record->package ?: program), version);
	put_name(event, "release", release);
	put_name(event, "server_name", record->hostname);
	put_name(event, "transaction", record->location);

	json_t *tags = object_child(event, "tags");
	put_name(tags, "service", service);
	put_name(tags, "program", program);
	put_name(tags, "version", record->version);
	put_name(tags, "namespace", record->pod.namespace);
	put_name(tags, "pod", record->pod.name);
	put_name(tags, "novelty", novelty_names[record->novelty]);
	put_name(tags, "outcome", outcome_names[record->outcome]);
	put_name(object_child(event, "extra"), "corecatch_id", record->id);
}

char *sentry_envelope(const struct record *record, uint64_t thinned_count)
{
	AUTO_FREE char *id = sentry_event_id(record), *own_key = bug_key_of(record), *key = bug_signature_in(own_key);
	AUTO_JSON json_t *event =
		must(json_pack("{s:s, s:s, s:s, s:s, s:[s], s:{s:s, s:s}}", "event_id", id, "timestamp",
	                       time_label(record_time(record)).text, "platform", "native", "level", "fatal",
	                       "fingerprint", key, "sdk", "name", "corecatch", "version", VERSION));
	json_object_set_new(event, "exception", json_pack("{s:[o]}", "values", make_exception(record)));
	json_object_set_new(object_child(event, "debug_meta"), "images", make_images(record));
	put_names(event, record);
	object_set_number(object_child(event, "extra"), "crashes", thinned_count + 1);

	AUTO_FREE char *text = must(json_dumps(event, JSON_COMPACT));
	return text_format("{\"event_id\":\"%s\"}\n{\"type\":\"event\",\"length\":%zu}\n%s\n", id, strlen(text), text);
}
