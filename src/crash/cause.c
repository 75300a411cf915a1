/* One sentence on why a process crashed. It says what the facts show, and "probably" for anything more. */
#include "crash/cause.h"

#include <seccomp.h>
#include <signal.h>

#include "base/accounts.h"
#include "base/units.h"

/* No memory is ever mapped below this, so an address there is a null pointer plus the offset of a field. */
#define NULL_PAGE_BYTES 4096

static char *describe_sender(const struct record *record, uint64_t number, struct cause_hints hints)
{
	const struct sender *sender = &record->sender;
	if (hints.is_watchdog)
		return text_format("The watchdog of systemd sent %s, because the service had stopped answering",
		                   signal_label(number).text);

	if (hints.own_signal == OWN_SIGNAL_OF_OTHER_THREAD)
		return text_format("%s was sent to this thread by another of its process", signal_label(number).text);
	if (hints.own_signal == OWN_SIGNAL_OF_UNKNOWN_THREAD)
		return text_format("The process sent %s to itself; from which thread is not known",
		                   signal_label(number).text);
	if (sender->uid == UNKNOWN)
		return text_format("%s was sent to the process; by whom is not known", signal_label(number).text);

	char *text = text_format("%s was sent by ", signal_label(number).text);
	if (sender->pid == UNKNOWN)
		text_append(&text, "a process outside its PID namespace");
	else
		text_append(&text, "%s (PID %" PRIu64 ")", sender->comm ?: "another process", sender->pid);
	text_append(&text, ", of user %s", account_user_label(sender->uid).text);
	return text;
}

static char *describe_bad_access(uint64_t address, struct cause_hints hints)
{
	if (address == UNKNOWN && hints.instruction == INSTRUCTION_ON_VECTOR)
		return text_copy("A valid pointer that is not aligned as its vector instruction needs");
	if (address == UNKNOWN)
		return text_copy("The processor refused an access, probably through a pointer that was garbage");
	if (hints.is_overflow)
		return text_format("A stack overflow: a fault at 0x%" PRIx64 ", beside the stack pointer", address);
	if (hints.is_wild_jump && address == 0)
		return text_copy("A call through a null pointer");
	if (hints.is_wild_jump)
		return text_format("A jump to 0x%" PRIx64 ", which is not code", address);
	if (address < NULL_PAGE_BYTES)
		return text_format("A null pointer: a fault at 0x%" PRIx64, address);
	if (hints.signal_code == SEGV_MAPERR)
		return text_format("A bad pointer: a fault at 0x%" PRIx64 ", where nothing is mapped", address);
	if (hints.signal_code == SEGV_ACCERR)
		return text_format("A fault at 0x%" PRIx64 ", in memory that does not permit such an access", address);
	return text_format("A bad pointer: a fault at 0x%" PRIx64, address);
}

/* Only the handler can know how long the file was at that moment. */
static char *describe_missing_page(const struct record *record, struct cause_hints hints)
{
	char *text = text_format("A fault at byte %" PRIu64 " of the mapped file %s", hints.mapped_offset,
	                         hints.mapped_file);
	if (record->mapped_file_bytes == UNKNOWN)
		text_append(&text, ", probably past its end");
	else if (hints.mapped_offset >= record->mapped_file_bytes)
		text_append(&text, ", past its end: it had %" PRIu64 " bytes", record->mapped_file_bytes);
	else
		text_append(&text, ": its disk was full or failing, or the file was shorter for a moment");
	return text;
}

static char *describe_system_call(const struct record *record, uint64_t number)
{
	uint32_t architecture = seccomp_arch_resolve_name(record->architecture ?: "");
	AUTO_FREE char *name = NULL;
	if (architecture != 0)
		name = seccomp_syscall_resolve_num_arch(architecture, number);
	if (name)
		return text_format("Its seccomp filter denied the system call %s", name);
	return text_format("Its seccomp filter denied the system call number %" PRIu64, number);
}

/* For a signal that the kernel sent. */
static const char *describe_other_signal(uint64_t number, int64_t code)
{
	/* A code of 0 stands for any. */
	static const struct {
		unsigned number;
		int code;
		const char *text;
	} causes[] = {
		{ SIGBUS, BUS_ADRERR, "It used a mapped file past its end, or the file's disk was full or failing" },
		{ SIGBUS, BUS_ADRALN, "An access to a misaligned address" },
		{ SIGBUS, BUS_MCEERR_AR, "The hardware found an error in its memory" },
		{ SIGBUS, 0, "A bus error: the memory behind an address could not be reached" },
		{ SIGFPE, FPE_INTDIV, "An integer division by zero, or one that overflowed" },
		{ SIGFPE, FPE_FLTDIV, "A floating-point division by zero" },
		{ SIGFPE, FPE_FLTOVF, "A floating-point overflow" },
		{ SIGFPE, FPE_FLTUND, "A floating-point underflow" },
		{ SIGFPE, FPE_FLTINV, "An invalid floating-point operation, such as 0/0" },
		{ SIGFPE, 0, "An arithmetic error" },
		{ SIGILL, 0, "An illegal instruction: a trap that the compiler set, or code for another processor" },
		{ SIGTRAP, 0, "A breakpoint or a trap, with no debugger attached" },
		{ SIGQUIT, 0, "The quit key was pressed at its terminal" },
		{ SIGXCPU, 0, "It used up its limit of CPU time" },
		{ SIGXFSZ, 0, "It wrote past its limit on the size of a file" },
	};

	FOREACH(cause, causes)
		if (cause->number == number && (cause->code == 0 || cause->code == code))
			return cause->text;
	return NULL;
}

static char *describe_signal(const struct record *record, uint64_t number, struct cause_hints hints)
{
	/* The kernel sends SIGXFSZ in the process's own name. */
	bool is_from_kernel = hints.signal_code > 0 || number == SIGXFSZ;
	if (record->sender.uid != UNKNOWN || hints.own_signal != OWN_SIGNAL_OF_THIS_THREAD)
		return describe_sender(record, number, hints);
	if (hints.runtime_cause)
		return must(strndup(hints.runtime_cause, sub_or_zero(strlen(hints.runtime_cause), 1)));
	if (hints.system_call != UNKNOWN)
		return describe_system_call(record, hints.system_call);
	if (number == SIGSEGV && (is_from_kernel || record->fault_address != UNKNOWN))
		return describe_bad_access(record->fault_address, hints);
	if (hints.mapped_file)
		return describe_missing_page(record, hints);
	if (hints.instruction == INSTRUCTION_TRAP)
		return text_copy(
			"A trap that the compiler set: a check failed, or it reached code that it never should");
	if (hints.instruction != INSTRUCTION_UNKNOWN && number == SIGILL)
		return text_copy("An instruction that this processor lacks: the code is for another, or it is no code");
	if (hints.instruction == INSTRUCTION_FLOAT_DIVISION && number == SIGFPE && !is_from_kernel)
		return text_copy("A floating-point division, probably by zero");
	if ((is_from_kernel || record->fault_address != UNKNOWN) && describe_other_signal(number, hints.signal_code))
		return text_copy(describe_other_signal(number, hints.signal_code));

	bool is_own = hints.signal_code == SI_USER || hints.signal_code == SI_TKILL;
	if (is_own && number == SIGABRT)
		return text_copy("The process aborted itself");
	if (is_own)
		return text_format("The process sent %s to itself", signal_label(number).text);
	return text_format("The process received %s", signal_label(number).text);
}

char *cause_describe(const struct record *record, struct cause_hints hints)
{
	if (record->kind == KIND_SNAPSHOT)
		return text_copy("No crash: this is a snapshot of a process that was running.");
	if (known_or(record->signal, 0) == 0)
		return NULL;

	uint64_t number = known_or(record->original_signal, record->signal);
	char *text = describe_signal(record, number, hints);
	if (hints.was_raised_again && record->signal_code > 0)
		text_append(&text, "; its own handler caught the %s, and then faulted", signal_label(number).text);
	else if (number != record->signal)
		text_append(&text, "; its own handler caught the %s, and raised %s", signal_label(number).text,
		            signal_label(record->signal).text);
	else if (hints.was_raised_again)
		text_append(&text, "; the signal was raised again by its own handler");
	text_append(&text, ".");
	return text;
}

void cause_set_from_notes(struct record *record, uint64_t system_call)
{
	struct cause_hints hints = { .signal_code = record->signal_code, .system_call = system_call };
	free(TAKE(record->cause, cause_describe(record, hints)));
}
