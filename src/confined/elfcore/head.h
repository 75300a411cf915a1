/*
 * An ELF core is its headers, then its notes, and then its memory. The headers say where each piece of memory lies in
 * the file, and so give the file's exact size before the memory has arrived. The notes have each thread's registers and
 * the mapped files (notes.h). From these, selection.h chooses the little memory that makes a stacks core.
 *
 * All of it comes from the crashed process, so every count and offset is checked, and every search has a limit. The
 * code reads through a struct source, and so works alike on a stream, a file and a living process.
 */
#pragma once

#include <elf.h>

#include "base/arch.h"
#include "base/stream.h"
#include "boundary/protocol.h"

/* Past this the headers are taken to be corrupt. */
#define CORE_MAX_HEADERS (UINT64_C(1) << 24)

struct core_head {
	Elf64_Ehdr ehdr; /* widened, for a 32-bit core */
	const struct architecture *architecture;
	size_t word_bytes;
	uint64_t header_count;
	uint64_t core_bytes;
	uint64_t data_offset;     /* of the first segment */
	struct range notes;       /* in the file */
	struct segment *segments; /* by address */
	size_t segment_count;
	struct ranges code; /* all that may be executed. A stacks core names what was generated in PT_NULL headers. */
	bool too_many_segments;
	bool has_other_data; /* such as arm64's memory tags, which only the stream carries */
};

/* Fills ret only if the headers are valid. */
enum head_status core_head_read(struct core_head *ret, struct source file);
void core_head_free(struct core_head *head);

/*
 * Takes the data of some segments out of the core, and moves what follows them up. It changes the head, and the
 * headers in raw, which is the start of the core. Each range is the offsets of one segment, and they are in order.
 */
void core_head_leave_out(struct core_head *head, uint8_t *raw, const struct ranges *left_out);

/* The first segment that ends after the address, or NULL. */
const struct segment *core_head_next_segment(const struct core_head *head, uint64_t address);
/* The segment that holds data for the address, or NULL. */
const struct segment *core_head_find_segment(const struct core_head *head, uint64_t address);

/* Memory as the core has it: what the kernel would leave out gives -EFAULT, whatever the backing holds. */
struct core_memory {
	const struct core_head *head;
	struct source backing;
	bool by_offset; /* the backing is the core file, not the process */
};
struct source core_memory_source(struct core_memory *memory);

/* Between the layout of the core's class and the 64-bit one. The encoders give the number of bytes. */
uint64_t word_decode(const void *raw, size_t word_bytes);
Elf64_Phdr phdr_decode(const void *raw, size_t word_bytes);
size_t phdr_encode(void *raw, const Elf64_Phdr *phdr, size_t word_bytes);
size_t ehdr_encode(void *raw, const Elf64_Ehdr *ehdr, size_t word_bytes);
/* The section header in which the kernel ends a core of 65,535 program headers or more. */
size_t core_head_encode_tail(const struct core_head *head, void *raw);

size_t phdr_bytes(size_t word_bytes);
