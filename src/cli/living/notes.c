/* Layouts are given as offsets, since a 32-bit process gets a 32-bit core. */
#include "cli/living/notes.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/io.h"
#include "process/memory.h"

#define MAX_REGISTER_SET_BYTES (16 * KIB)
#define COMM_BYTES 16
#define ARGUMENT_BYTES 80

static void put_padded(FILE *out, const void *data, size_t length)
{
	fwrite(data, 1, length, out);
	put_number(out, 0, align_up(length, 4) - length);
}

static void put_note(FILE *out, const char *owner, unsigned type, const void *data, size_t length)
{
	Elf64_Nhdr header = { .n_namesz = strlen(owner) + 1, .n_descsz = length, .n_type = type };
	fwrite(&header, sizeof(header), 1, out);
	put_padded(out, owner, header.n_namesz);
	put_padded(out, data, length);
}

static void set_number(uint8_t *place, uint64_t value, size_t bytes)
{
	memcpy(place, &value, bytes);
}

/* Gives its length, which is 0 if the processor has no such registers. */
static size_t read_register_set(pid_t tid, unsigned type, void *buffer, size_t max_bytes)
{
	struct iovec vector = { .iov_base = buffer, .iov_len = max_bytes };
	if (ptrace(PTRACE_GETREGSET, tid, (uintptr_t)type, &vector) < 0)
		return 0;
	return vector.iov_len;
}

/* Of a thread that did not stop, /proc has the number of its system call, the arguments, and two more registers. */
static void read_stuck_registers(const struct living *living, pid_t tid, uint8_t *registers)
{
	const struct architecture *architecture = living->architecture;
	const struct system_call_layout *calls = architecture->system_calls;
	size_t word = architecture->word_bytes, count = 0;
	AUTO_FREE char *path = text_format("task/%d/syscall", tid), *line = read_line_at(living->process.dir_fd, path);
	uint64_t values[9] = { UNKNOWN };
	for (char *rest = line, *value; count < COUNT(values) && (value = strsep(&rest, " "));)
		values[count++] = strtoull(value, NULL, 0);
	if (count < 3)
		return;

	set_number(registers + architecture->stack_pointer * word, values[count - 2], word);
	set_number(registers + architecture->program_counter * word, values[count - 1], word);
	if (calls)
		set_number(registers + calls->number * word, values[0], word);
	for (size_t i = 0; calls && count == COUNT(values) && i < COUNT(calls->arguments); i++)
		set_number(registers + calls->arguments[i] * word, values[1 + i], word);
}

/* The notes have the IDs that the process itself knows. */
static uint64_t find_inner_tid(const struct process *process, pid_t tid)
{
	if (known_or(status_innermost_id(process->status, "NSpid:"), process->tid) == (uint64_t)process->tid)
		return tid;
	AUTO_FREE char *path = text_format("task/%d/status", tid), *status = NULL;
	read_text_at(process->dir_fd, path, MIB, &status);
	return status_innermost_id(status, "NSpid:");
}

static void put_thread(FILE *out, const struct living *living, const struct living_thread *thread)
{
	size_t word = living->architecture->word_bytes, register_bytes = living->architecture->register_count * word;
	uint8_t note[KIB] = { 0 }, *registers = note + 32 + 10 * word;
	set_number(note, living->signal.si_signo, 4);
	set_number(note + 12, living->signal.si_signo, 2);
	set_number(note + 16 + 2 * word, find_inner_tid(&living->process, thread->tid), 4);
	if (read_register_set(thread->tid, NT_PRSTATUS, registers, register_bytes) > 0)
		set_number(registers + register_bytes, true, 4); /* its floating-point registers follow */
	else
		read_stuck_registers(living, thread->tid, registers);
	put_note(out, "CORE", NT_PRSTATUS, note, registers - note + register_bytes + word);
}

static void put_further_registers(FILE *out, const struct living_thread *thread)
{
	static const unsigned types[] = { NT_FPREGSET, NT_386_TLS, NT_ARM_TLS, NT_ARM_PAC_MASK };

	uint8_t registers[MAX_REGISTER_SET_BYTES];
	FOREACH(type, types) {
		size_t length = read_register_set(thread->tid, *type, registers, sizeof(registers));
		if (length > 0)
			put_note(out, *type == NT_FPREGSET ? "CORE" : "LINUX", *type, registers, length);
	}
}

static void put_process(FILE *out, const struct living *living)
{
	const struct process *process = &living->process;
	size_t word = living->architecture->word_bytes, id_bytes = word / 2;
	uint8_t note[KIB] = { 0 }, *ids = note + 2 * word, *pids = ids + 2 * id_bytes, *names = pids + 16;
	set_number(ids, text_field_number(process->status, "Uid:"), id_bytes);
	set_number(ids + id_bytes, text_field_number(process->status, "Gid:"), id_bytes);
	set_number(pids, known_or(status_innermost_id(process->status, "NStgid:"), process->pid), 4);

	struct process_names found;
	process_read_names(process, &found);
	AUTO_FREE char *comm = found.comm, *thread = found.thread, *exe = found.exe, *cwd = found.cwd,
		       *cmdline = found.cmdline;
	snprintf((char *)names, COMM_BYTES, "%s", comm ?: "");
	snprintf((char *)names + COMM_BYTES, ARGUMENT_BYTES, "%s", cmdline ?: "");
	put_note(out, "CORE", NT_PRPSINFO, note, names - note + COMM_BYTES + ARGUMENT_BYTES);
}

/* In a 32-bit core the details follow the first three numbers without a gap, and an address among them is shorter. */
static void put_signal(FILE *out, const struct living *living)
{
	const siginfo_t *signal = &living->signal;
	uint8_t note[sizeof(*signal)];
	memcpy(note, signal, sizeof(note));
	if (living->architecture->word_bytes == sizeof(uint32_t)) {
		memcpy(note + 12, &signal->si_addr, sizeof(signal->si_addr));
		if (signal->si_signo == SIGSYS && signal->si_code > 0)
			set_number(note + 16, signal->si_syscall, 4);
	}
	put_note(out, "CORE", NT_SIGINFO, note, sizeof(note));
}

static bool has_file(const struct mapping *mapping)
{
	return mapping->device != 0;
}

static void put_files(FILE *out, const struct living *living)
{
	const struct maps *maps = &living->process.maps;
	size_t word = living->architecture->word_bytes, count = 0, length;
	FOREACH_N(mapping, maps->items, maps->count)
		count += has_file(mapping);

	AUTO_FREE char *bytes = NULL, *path = NULL;
	FILE *note = must(open_memstream(&bytes, &length));
	put_number(note, count, word);
	put_number(note, page_bytes(), word);
	FOREACH_N(mapping, maps->items, maps->count) {
		if (!has_file(mapping))
			continue;
		put_number(note, mapping->memory.start, word);
		put_number(note, mapping->memory.end, word);
		put_number(note, mapping->offset / page_bytes(), word);
	}
	FOREACH_N(mapping, maps->items, maps->count) {
		if (!has_file(mapping))
			continue;
		AUTO_FREE char *link = mapping_link(mapping);
		if (!path || !mapping_has_same_file(mapping, mapping - 1))
			free(TAKE(path, read_link_at(living->process.dir_fd, link)));
		fprintf(note, "%s%c", path ?: "", '\0');
	}
	fclose(note);
	put_note(out, "CORE", NT_FILE, bytes, length);
}

void living_write_notes(const struct living *living, FILE *out)
{
	FOREACH_N(thread, living->threads, living->thread_count) {
		put_thread(out, living, thread);
		if (thread == living->threads) {
			put_process(out, living);
			if (living->signal.si_signo != 0)
				put_signal(out, living);
			put_note(out, "CORE", NT_AUXV, living->process.auxv, MAX(living->process.auxv_bytes, 0));
			put_files(out, living);
		}
		put_further_registers(out, thread);
	}
}
