/* The notes of a core. Layouts are given as offsets, since the core's class need not be ours. */
#include "elfcore/notes.h"

#include <signal.h>

#include "process/process.h"

/* A file's later parts lie about so far from where their offsets would put them, at most. */
#define MAX_SHIFT_BYTES GIB
#define SENT_BY_SECCOMP 1 /* the kernel's SYS_SECCOMP */

struct note {
	const uint8_t *data;
	size_t bytes;
};

/* The word at offset, or 0 if the note is too short. */
static uint64_t note_word(struct note note, size_t offset, size_t word_bytes)
{
	if (offset + word_bytes > note.bytes)
		return 0;
	return word_decode(note.data + offset, word_bytes);
}

static struct range place_of(const struct core_notes *notes, struct note note)
{
	return (struct range){ note.data - notes->raw, note.data - notes->raw + note.bytes };
}

static void parse_thread(struct core_notes *notes, const struct architecture *architecture, struct note note)
{
	size_t word = notes->word_bytes, first_register = 32 + 10 * word;
	if (note.bytes < first_register)
		return;
	if (notes->thread_count == 0)
		notes->signal = note_word(note, 12, 2);

	struct core_thread *thread = APPEND(notes->threads, notes->thread_count);
	thread->tid = note_word(note, 16 + 2 * word, 4);
	thread->registers =
		(struct range){ note.data - notes->raw + first_register, note.data - notes->raw + note.bytes };
	if (architecture->stack_pointer != NO_REGISTER)
		thread->stack_pointer = note_word(note, first_register + architecture->stack_pointer * word, word);
	if (architecture->thread_pointer != NO_REGISTER)
		thread->thread_pointer = note_word(note, first_register + architecture->thread_pointer * word, word);
	if (architecture->calls)
		thread->frame_pointer = note_word(note, first_register + architecture->frame_pointer * word, word);

	const struct system_call_layout *calls = architecture->system_calls;
	thread->system_call = UNKNOWN;
	if (calls)
		thread->system_call = note_word(note, first_register + calls->number * word, word);
	for (size_t i = 0; calls && i < COUNT(thread->arguments); i++)
		thread->arguments[i] = note_word(note, first_register + calls->arguments[i] * word, word);
}

static void parse_process(struct core_notes *notes, struct note note)
{
	/* The end of the note is the same everywhere. Some 32-bit architectures have 16-bit ids before it. */
	if (note.bytes < 124)
		return;
	size_t pid_offset = note.bytes - 112, id_bytes = 4;
	if (note.bytes == 124)
		id_bytes = 2;
	notes->uid = note_word(note, pid_offset - 2 * id_bytes, id_bytes);
	notes->gid = note_word(note, pid_offset - id_bytes, id_bytes);
	notes->pid = note_word(note, pid_offset, 4);
	memcpy(notes->comm, note.data + note.bytes - 96, sizeof(notes->comm) - 1);
	memcpy(notes->arguments, note.data + note.bytes - NOTED_ARGUMENT_BYTES, sizeof(notes->arguments) - 1);
}

bool signal_is_fault(uint64_t number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
}

/* MIPS has numbers of its own for some signals. 0 for one that others lack. */
static uint64_t signal_of_mips(uint64_t number)
{
	static const uint64_t others[] = { [10] = SIGBUS, [12] = SIGSYS, [30] = SIGXCPU, [31] = SIGXFSZ };

	if (number <= SIGABRT || number == SIGFPE || number == SIGSEGV || number >= COUNT(others))
		return number;
	return others[number];
}

static void parse_signal(struct core_notes *notes, struct note note, bool is_mips)
{
	if (notes->has_signal_code || note.bytes < 24)
		return;
	notes->has_signal_code = true;
	notes->signal_code = (int32_t)note_word(note, 8, 4);
	uint64_t number = note_word(note, 0, 4);
	if (is_mips) {
		notes->signal_code = (int32_t)note_word(note, 4, 4);
		number = signal_of_mips(number);
	}

	/* What follows depends on the signal. The sender of a queued one writes it all, so that is not believed. */
	size_t details = 8 + notes->word_bytes;
	if (signal_is_fault(number) && notes->signal_code > 0 && notes->signal_code != SI_KERNEL)
		notes->fault_address = note_word(note, details, notes->word_bytes);
	if (number == SIGSYS && notes->signal_code == SENT_BY_SECCOMP)
		notes->system_call = note_word(note, details + notes->word_bytes, 4);
	if (notes->signal_code == SI_USER || notes->signal_code == SI_TKILL) {
		notes->sender_pid = note_word(note, details, 4);
		notes->sender_uid = note_word(note, details + 4, 4);
	}
}

static void parse_files(struct core_notes *notes, struct note note)
{
	size_t word = notes->word_bytes;
	uint64_t count = note_word(note, 0, word);
	if (notes->files || note.bytes < 2 * word || count > (note.bytes - 2 * word) / (3 * word))
		return;
	notes->file_note = place_of(notes, note);

	const char *path = (const char *)note.data + (2 + 3 * count) * word,
		   *end = (const char *)note.data + note.bytes;
	struct core_file *file = NULL;
	uint64_t headers = core_notes_auxv(notes, AT_PHDR) / BLOCK_BYTES * BLOCK_BYTES, previous_end = 0;
	for (size_t i = 0; i < count && notes->file_count < CORE_MAX_SEGMENTS && memchr(path, 0, end - path); i++) {
		size_t entry = (2 + 3 * i) * word;
		struct range memory = { note_word(note, entry, word), note_word(note, entry + word, word) };
		uint64_t offset = note_word(note, entry + 2 * word, word) * note_word(note, word, word);
		bool continues =
			file && streq(file->path, path) && memory.start - file->memory.start < offset + MAX_SHIFT_BYTES;
		bool at_start = offset == 0;

		/* A program that has moved its code to huge pages may have moved its headers with it. */
		if (headers < memory.start && headers > previous_end &&
		    memory.start - headers < offset + MAX_SHIFT_BYTES) {
			at_start = true;
			memory.start = headers;
		}
		previous_end = memory.end;

		/* A small library maps its first page twice, side by side. */
		if (continues && (!at_start || file->memory.end == memory.start)) {
			file->memory.end = memory.end;
		} else if (at_start) {
			file = APPEND(notes->files, notes->file_count);
			*file = (struct core_file){ .memory = memory, .path = path };
		}
		path += strlen(path) + 1;
	}
}

/* Each thread's further registers follow its first note. */
static void parse_arm64_registers(struct core_notes *notes, unsigned type, struct note note)
{
	if (type == NT_ARM_TLS && notes->thread_count > 0)
		notes->threads[notes->thread_count - 1].thread_pointer = note_word(note, 0, sizeof(uint64_t));
	/* It has the bits for data, and then those for code. */
	if (type == NT_ARM_PAC_MASK)
		notes->signature_bits = note_word(note, sizeof(uint64_t), sizeof(uint64_t));
}

void core_notes_parse(struct core_notes *notes, const struct core_head *head, const uint8_t *raw, size_t length)
{
	*notes = (struct core_notes){ .raw = raw, .raw_bytes = length, .word_bytes = head->word_bytes };
	notes->pid = notes->uid = notes->gid = notes->signal = notes->fault_address = UNKNOWN;
	notes->sender_pid = notes->sender_uid = notes->system_call = UNKNOWN;

	Elf64_Nhdr header;
	for (uint64_t at = 0; at + sizeof(header) <= length;) {
		memcpy(&header, raw + at, sizeof(header));
		const uint8_t *name = raw + at + sizeof(header);
		at += sizeof(header) + align_up(header.n_namesz, 4);
		if (at + header.n_descsz > length)
			break;
		struct note note = { .data = raw + at, .bytes = header.n_descsz };
		at += align_up(header.n_descsz, 4);

		if (head->architecture->machine == EM_AARCH64 && header.n_namesz == sizeof("LINUX") &&
		    memcmp(name, "LINUX", sizeof("LINUX")) == 0)
			parse_arm64_registers(notes, header.n_type, note);
		if (memmem(name, header.n_namesz, "BSD", strlen("BSD")))
			snprintf(notes->system, sizeof(notes->system), "%.*s",
			         (int)strcspn((const char *)name, "D") + 1, name);
		if (header.n_namesz != sizeof("CORE") || memcmp(name, "CORE", sizeof("CORE")) != 0)
			continue;
		if (header.n_type == NT_PRSTATUS) {
			parse_thread(notes, head->architecture, note);
		} else if (header.n_type == NT_FPREGSET && notes->thread_count > 0) {
			notes->threads[notes->thread_count - 1].float_registers = place_of(notes, note);
		} else if (header.n_type == NT_PRPSINFO) {
			parse_process(notes, note);
		} else if (header.n_type == NT_SIGINFO) {
			parse_signal(notes, note, head->ehdr.e_machine == EM_MIPS);
		} else if (header.n_type == NT_FILE) {
			parse_files(notes, note);
		} else if (header.n_type == NT_AUXV) {
			notes->auxv = note.data;
			notes->auxv_bytes = note.bytes;
		}
	}
	if (head->ehdr.e_machine == EM_MIPS)
		notes->signal = signal_of_mips(notes->signal);
}

bool core_notes_are_within_limit(const struct core_head *head, struct source file)
{
	uint64_t length = range_bytes(head->notes);
	if (length <= CORE_MAX_HEAD_BYTES)
		return true;
	Elf64_Nhdr first;
	return length <= CORE_MAX_NOTES_BYTES && source_read(file, &first, sizeof(first), head->notes.start) >= 0 &&
	       first.n_namesz == sizeof("CORE") && (first.n_type == NT_PRSTATUS || first.n_type == NT_PRPSINFO);
}

int core_notes_read(struct core_notes *notes, const struct core_head *head, struct source file)
{
	uint64_t length = range_bytes(head->notes);
	if (!core_notes_are_within_limit(head, file))
		return -E2BIG;

	AUTO_FREE uint8_t *raw = malloc(length + 1);
	if (!raw)
		return -ENOMEM;
	int r = source_read(file, raw, length, head->notes.start);
	if (r < 0)
		return r;
	core_notes_parse(notes, head, raw, length);
	notes->owned = TAKE(raw, NULL);
	return 0;
}

void core_notes_free(struct core_notes *notes)
{
	free(notes->owned);
	free(notes->threads);
	free(notes->files);
	*notes = (struct core_notes){ 0 };
}

uint64_t core_notes_auxv(const struct core_notes *notes, uint64_t type)
{
	return auxv_find(notes->auxv, notes->auxv_bytes, notes->word_bytes, type);
}

const struct core_file *core_notes_find_file(const struct core_notes *notes, uint64_t address)
{
	FOREACH_N(file, notes->files, notes->file_count)
		if (range_has(file->memory, address))
			return file;
	return NULL;
}

const char *core_notes_find_mapping(const struct core_notes *notes, uint64_t address, uint64_t *ret_offset)
{
	struct note note = { .data = notes->raw + notes->file_note.start, .bytes = range_bytes(notes->file_note) };
	size_t word = notes->word_bytes, count = note_word(note, 0, word);
	for (size_t i = 0, at = (2 + 3 * count) * word; i < count && memchr(note.data + at, 0, note.bytes - at); i++) {
		const char *path = (const char *)note.data + at;
		size_t entry = (2 + 3 * i) * word;
		struct range memory = { note_word(note, entry, word), note_word(note, entry + word, word) };
		if (range_has(memory, address)) {
			*ret_offset = note_word(note, entry + 2 * word, word) * note_word(note, word, word) +
			              (address - memory.start);
			return path;
		}
		at += strlen(path) + 1;
	}
	return NULL;
}
