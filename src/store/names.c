/* The names of the files in a store. */
#include "store/names.h"

#include <ctype.h>

#include "base/clock.h"

#define PARTIAL_SUFFIX ".partial"
#define MAX_LIKELY_REPEAT 20

static const char *const suffixes[] = {
	[FILE_CORE] = ".core",           [FILE_COMPRESSED_CORE] = ".core.zst",
	[FILE_STACKS] = ".stacks",       [FILE_COMPRESSED_STACKS] = ".stacks.zst",
	[FILE_ERROR_REPORT] = ".hs_err", [FILE_RECORD] = ".json",
};

/* Cuts "-NUMBER" off the end of a text. UNKNOWN if it has none. */
static uint64_t cut_number(char *text)
{
	char *dash = strrchr(text, '-');
	uint64_t number;
	if (!dash || !text_to_number(dash + 1, &number))
		return UNKNOWN;
	*dash = '\0';
	return number;
}

struct record *crash_id_parse(const char *id)
{
	struct tm tm = { 0 };
	AUTO_FREE char *comm = text_copy(strptime(id, "%Y%m%dT%H%M%SZ-", &tm) ?: "");
	uint64_t pid = cut_number(comm);
	if (pid == UNKNOWN || tm.tm_year < 70)
		return NULL;

	/* A name may end in a number too. But so low a PID is one of the kernel's own threads, which never dump. */
	if (pid >= 2 && pid <= MAX_LIKELY_REPEAT)
		pid = known_or(cut_number(comm), pid);

	struct record *record = record_new(timegm(&tm) * SEC);
	record->id = text_copy(id);
	record->pid = pid;
	record->received_usec = 0;
	record->process.comm = TAKE(comm, NULL);
	return record;
}

char *crash_file_name(const char *id, enum crash_file file)
{
	return text_format("%s%s", id, suffixes[file]);
}

enum crash_file crash_file_of(const char *id, const char *name)
{
	const char *suffix = text_after(name ?: "", id ?: "");
	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++)
		if (streq(suffix, suffixes[file]))
			return file;
	return FILE_NONE;
}

struct crash_name crash_name_parse(const char *name)
{
	struct crash_name parsed = { .id = whole_name(name), .is_partial = is_partial_name(name) };

	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++) {
		if (text_ends_with(parsed.id, suffixes[file])) {
			parsed.id[strlen(parsed.id) - strlen(suffixes[file])] = '\0';
			parsed.file = file;
			break;
		}
	}
	return parsed;
}

void crash_name_free(struct crash_name *name)
{
	free(TAKE(name->id, NULL));
}

bool is_record_name(const char *name)
{
	return text_ends_with(name, suffixes[FILE_RECORD]);
}

char *whole_name(const char *name)
{
	char *whole = text_copy(name);
	if (is_partial_name(name))
		whole[strlen(name) - strlen(PARTIAL_SUFFIX)] = '\0';
	return whole;
}

char *partial_name(const char *name)
{
	return text_format("%s" PARTIAL_SUFFIX, name);
}

bool is_partial_name(const char *name)
{
	return text_ends_with(name, PARTIAL_SUFFIX);
}

char *binary_file_name(uint64_t hash, uint64_t size_bytes, unsigned number)
{
	return text_format("%016" PRIx64 "-%" PRIu64 "-%u", hash, size_bytes, number);
}

/* Whoever may read the crash may read the file, so a user's set-id programs have one of their own. */
char *bug_file_name(const struct record *record)
{
	if (record_is_imported(record))
		return text_copy("imported.json");
	if (record_allowed_user(record) == NO_USER)
		return text_format("%" PRIu64 "-hidden.json", known_or(record->uid, NO_USER));
	return text_format("%" PRIu64 ".json", record->uid);
}
