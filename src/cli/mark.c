/* corecatch mark: sets the state of a bug. */
#include "answer/bug_memory.h"
#include "cli/await.h"
#include "cli/select.h"

/* Fewer digits could be meant as a name, or as a PID. */
#define MIN_SIGNATURE_LENGTH 6
#define MAX_PID_LENGTH 7

static bool may_be_signature(const char *text)
{
	size_t length = strlen(text);
	if (strspn(text, "0123456789") == length)
		return length > MAX_PID_LENGTH;
	return length >= MIN_SIGNATURE_LENGTH && strspn(text, HEX_DIGITS) == length;
}

static int mark(const struct command *command, const char *signature, const struct record *record)
{
	const char *state = command->operands[1], *note = NULL;
	if (command->operand_count > 2)
		note = command->operands[2];
	int r = bug_mark(&command->store, signature, record, state, note);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s/" BUGS_FOLDER " cannot be changed: %s", command->store.path,
		            strerror(-r));

	AUTO_FREE char *name = text_printable(signature);
	if (record && !record->signature)
		text_set(&name, "the %s that are like %s",
		         record->kind == KIND_OOM ? "OOM kills" : "crashes without a signature", record->id);
	printf("Marked %s as %s\n", name, state);
	return 0;
}

static int mark_by_crash(const struct command *command)
{
	AUTO_RECORD struct record *record = crash_select(command, command->operands[0]);
	if (!record)
		return EXIT_FAILURE;
	if (await_capture(command, &record) < 0)
		return fail(EXIT_FAILURE, "%s cannot be read", record->id);
	if (record->kind == KIND_SNAPSHOT)
		return fail(EXIT_FAILURE, "%s is a snapshot, and so has no bug", record->id);

	complete_answer(command, record);
	AUTO_FREE char *key = bug_key_of(record), *signature = bug_signature_in(key);
	return mark(command, signature, record);
}

int verb_mark(struct command *command)
{
	if (command->operand_count < 2)
		return fail(EXIT_USAGE, "mark needs a crash or a signature, and a state; see corecatch mark --help");
	const char *selector = command->operands[0], *state = command->operands[1];
	if (!streq(state, "known") && !streq(state, "fixed") && !streq(state, "open"))
		return fail(EXIT_USAGE, "the state is known, fixed or open, and not \"%s\"", state);
	if (command->operand_count > 2 && strlen(command->operands[2]) > NOTE_MAX_BYTES)
		return fail(EXIT_USAGE, "the note is longer than %d bytes", NOTE_MAX_BYTES);

	/* A bug may have no crash left in the store. */
	AUTO(text_list_free) struct text_list signatures = { 0 };
	if (command->store.crashes_fd >= 0 && may_be_signature(selector))
		bugs_find(&command->store, selector, &signatures);
	if (signatures.count > 1)
		return fail(EXIT_FAILURE, "\"%s\" is ambiguous; it is the start of %zu signatures", selector,
		            signatures.count);
	if (signatures.count == 1)
		return mark(command, signatures.items[0], NULL);
	return mark_by_crash(command);
}
