/* The notes of a core: who crashed and why, its threads, and the files that it had mapped. */
#pragma once

#include "elfcore/head.h"

/* The note of the process ends with so much of its command line. */
#define NOTED_ARGUMENT_BYTES 80

struct core_thread {
	uint64_t tid;
	struct range float_registers;           /* in the notes; empty where they lack them */
	struct range registers;                 /* in the notes */
	uint64_t stack_pointer;                 /* 0 on an architecture whose registers are not known */
	uint64_t thread_pointer, frame_pointer; /* 0 where the notes lack them */
	/* As its registers have them, whether or not it is in a call. UNKNOWN on an architecture that is not known. */
	uint64_t system_call, arguments[4];
};

/* A file, from its mapping at offset 0 through those that follow it. */
struct core_file {
	struct range memory;
	const char *path;
};

/* Ids are those of the process's own namespaces. What the notes lack is UNKNOWN, or empty. */
struct core_notes {
	const uint8_t *raw;
	size_t raw_bytes;
	void *owned;
	size_t word_bytes;

	uint64_t pid, uid, gid, signal, fault_address;
	uint64_t sender_pid, sender_uid; /* of a signal from kill() or its kin; the PID is 0 from an outer namespace */
	uint64_t system_call;            /* that seccomp denied */
	uint64_t signature_bits;         /* of a return address, in which arm64 signs it; 0 where nothing is signed */
	int signal_code;
	bool has_signal_code;
	char comm[17], arguments[81];
	const uint8_t *auxv;
	size_t auxv_bytes;
	struct core_thread *threads; /* the one that crashed comes first */
	size_t thread_count;
	struct core_file *files;
	size_t file_count;
	struct range file_note; /* in the notes */
	char system[16];        /* the name of another system than Linux that has written them */
};

/* Takes what can be understood, and keeps pointers into raw. */
void core_notes_parse(struct core_notes *notes, const struct core_head *head, const uint8_t *raw, size_t length);
/* Notes past CORE_MAX_HEAD_BYTES are taken only if they start as the kernel's do, and up to CORE_MAX_NOTES_BYTES. */
bool core_notes_are_within_limit(const struct core_head *head, struct source file);
/* -E2BIG past that limit. */
int core_notes_read(struct core_notes *notes, const struct core_head *head, struct source file);
void core_notes_free(struct core_notes *notes);

/* A return address as it was before the processor signed it. */
static inline uint64_t core_notes_plain_address(const struct core_notes *notes, uint64_t address)
{
	return address & ~notes->signature_bits;
}

/* After a stop, the kernel goes on with a wait that has a time limit under another number. */
static inline bool core_thread_may_be_in_futex(const struct architecture *architecture,
                                               const struct core_thread *thread)
{
	const struct system_call_layout *calls = architecture->system_calls;
	return calls && (thread->system_call == calls->futex || thread->system_call == calls->restart);
}

bool signal_is_fault(uint64_t number);
/* 0 if there is no such entry. */
uint64_t core_notes_auxv(const struct core_notes *notes, uint64_t type);
const struct core_file *core_notes_find_file(const struct core_notes *notes, uint64_t address);
/* The path of the file that is mapped at the address, from whatever offset, and the address's place in it. Or NULL. */
const char *core_notes_find_mapping(const struct core_notes *notes, uint64_t address, uint64_t *ret_offset);
