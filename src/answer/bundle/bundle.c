/* Says what goes into a bundle. The packer writes it, and gets one file after another. */
#include "answer/bundle/bundle.h"

#include <fnmatch.h>

#include "base/child.h"
#include "base/text.h"
#include "boundary/reader.h"

struct bundle {
	struct reader packer;
	struct progress progress;
};

static int add_file(struct bundle *bundle, const char *path, int fd, bool is_compressed)
{
	struct request request = { .job = ASK_BUNDLE_MEMBER,
		                   .bytes = span_of_text(path),
		                   .file = &fd,
		                   .is_compressed = is_compressed,
		                   .progress = bundle->progress };
	return reader_ask(&bundle->packer, &request, NULL);
}

static int add_text(struct bundle *bundle, const char *path, const char *text)
{
	AUTO_CLOSE int fd = child_buffer(text);
	if (fd < 0)
		return fd;
	return add_file(bundle, path, fd, false);
}

/* The places of one binary follow each other, and all but the first are hard links. */
static int add_binary(struct bundle *bundle, const struct placement *item, const struct placement *first)
{
	if (item == first)
		return add_file(bundle, item->path, item->fd, false);

	AUTO_FREE char *paths = text_format("%s%c%s", item->path, '\0', first->path);
	struct request request = { .job = ASK_BUNDLE_LINK,
		                   .bytes = { .bytes = paths, .length = strlen(item->path) + strlen(first->path) + 2 },
		                   .progress = bundle->progress };
	return reader_ask(&bundle->packer, &request, NULL);
}

static int add_all(struct bundle *bundle, const struct record *record, const char *error_report,
                   const struct corefile *core, const struct layout *layout)
{
	AUTO_FREE char *record_text = record_format(record, RECORD_FOR_BUNDLE);
	AUTO_FREE char *gdbinit = layout_gdbinit("", layout->has_exe);
	int r = add_text(bundle, LAYOUT_RECORD, record_text);
	if (r >= 0)
		r = add_text(bundle, "gdbinit", gdbinit);
	if (r >= 0 && error_report)
		r = add_text(bundle, LAYOUT_ERROR_REPORT, error_report);

	const struct placement *first = layout->items;
	FOREACH_N(item, layout->items, layout->count) {
		if (item->fd != first->fd)
			first = item;
		if (r >= 0)
			r = add_binary(bundle, item, first);
	}
	if (r < 0)
		return r;
	return add_file(bundle, LAYOUT_CORE, core->fd, core->compressed);
}

int bundle_write(int fd, const struct record *record, const char *error_report, const struct corefile *core,
                 const struct layout *layout, struct progress progress)
{
	struct bundle bundle = { .packer = PACKER_NEW, .progress = progress };
	struct request start = { .job = ASK_BUNDLE_START,
		                 .numbers = { record_time(record) },
		                 .bytes = span_of_text(record->id),
		                 .output = &fd,
		                 .progress = progress };
	int r = reader_ask(&bundle.packer, &start, NULL);
	if (r >= 0)
		r = add_all(&bundle, record, error_report, core, layout);
	/* After a failure the bundle is left without its end, so that it cannot pass for whole. */
	if (r >= 0)
		r = reader_ask(&bundle.packer, &(struct request){ .job = ASK_BUNDLE_END, .progress = progress }, NULL);
	reader_close(&bundle.packer);
	return r;
}

/* Data reaches a record in two ways: as text that the process has written, and as a wild pointer that was data. */

#define MARKER "REDACTED"

/* glibc's and musl's quote only the source. Any other message may quote a value. */
static bool is_assertion(const char *message)
{
	return !strchr(message, '\n') && (fnmatch("*: Assertion `*' failed.", message, 0) == 0 ||
	                                  fnmatch("Assertion failed: * (*: *: [0-9]*)", message, 0) == 0);
}

static bool is_harmless(const struct record *record, uint64_t address)
{
	if (address < BLOCK_BYTES)
		return true;
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (range_has(binary->memory, address))
			return true;
	return false;
}

/* A frame is written "module + 0xOFFSET", and that number stays too, if it lies within a binary. */
static bool is_offset(const struct record *record, const char *text, const char *number, uint64_t value)
{
	if (number - text < 2 || !text_after(number - 2, "+ "))
		return false;
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (value < range_bytes(binary->memory))
			return true;
	return false;
}

static void redact_addresses(const struct record *record, char **text)
{
	if (!*text)
		return;
	char *redacted = NULL, *rest = *text;
	size_t length;
	FILE *out = must(open_memstream(&redacted, &length));
	for (char *number; (number = strstr(rest, "0x"));) {
		fwrite(rest, 1, number - rest, out);
		uint64_t value = strtoull(number, &rest, 16);
		if (is_harmless(record, value) || is_offset(record, *text, number, value))
			fwrite(number, 1, rest - number, out);
		else
			fputs(MARKER, out);
	}
	fputs(rest, out);
	fclose(out);
	free(TAKE(*text, redacted));
}

void record_redact(struct record *record)
{
	/* What a later version has added is not known to be harmless, and a hook's error has its output. */
	AUTO_RECORD struct record *blank = record_new(0);
	SWAP(record->unknown, blank->unknown);
	SWAP(record->hooks, blank->hooks);
	SWAP(record->upload, blank->upload);
	SWAP(record->values, blank->values);
	SWAP(record->proc, blank->proc);
	SWAP(record->activities, blank->activities);
	SWAP(record->process.cmdline, blank->process.cmdline);
	SWAP(record->last_output, blank->last_output);
	record->last_output_shared = false;
	if (record->message && !is_assertion(record->message))
		text_replace(&record->message, NULL);

	redact_addresses(record, &record->cause);
	redact_addresses(record, &record->location);
	redact_addresses(record, &record->trace);
	redact_addresses(record, &record->overview);
	FOREACH_N(name, record->frames.items, record->frames.count)
		redact_addresses(record, name);
	FOREACH_N(frame, record->stack.items, record->stack.count)
		if (!is_harmless(record, frame->address))
			frame->address = UNKNOWN;
	if (!is_harmless(record, record->fault_address))
		record->fault_address = UNKNOWN;
	record->redacted = true;
}
