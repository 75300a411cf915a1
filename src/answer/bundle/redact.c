/* Data reaches a record in two ways: as text that the process has written, and as a wild pointer that was data. */
#include "answer/bundle/redact.h"

#include <fnmatch.h>

#include "base/text.h"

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
