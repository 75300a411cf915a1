/* Chooses the memory of a core by the kernel's rules, and sends the headers, the notes and that memory. */
#include <elf.h>
#include <sys/socket.h>

#include "base/io.h"
#include "boundary/message.h"
#include "cli/living/notes.h"
#include "process/memory.h"

#define PIECE_BYTES (256 * KIB)
/* Reading a hole of shared memory allocates it, and only its file shows the holes. Without that, so much is risked. */
#define MAX_BLIND_SHARED_BYTES (64 * MIB)

struct plan_of_core {
	struct segment *segments;
	size_t segment_count;
	struct range notes;
	uint64_t data_end;
};

static bool starts_binary(const struct maps *maps, const struct mapping *first)
{
	for (const struct mapping *mapping = first;
	     mapping < maps->items + maps->count && mapping_has_same_file(mapping, first); mapping++)
		if (mapping->executable)
			return first->offset == 0 && first->readable;
	return false;
}

static bool is_nameless(const struct process *process, const struct mapping *mapping)
{
	AUTO_FREE char *link = mapping_link(mapping), *path = read_link_at(process->dir_fd, link);
	return text_ends_with(path ?: "", " (deleted)");
}

/* The bits of coredump_filter, any of which has all of the mapping dumped. */
static unsigned filter_bits(const struct process *process, const struct mapping *mapping)
{
	bool is_shared = mapping_is_shared(mapping, process->dir_fd);
	if (mapping->backing == BACKING_HUGE_ANONYMOUS || mapping->backing == BACKING_HUGE_FILE)
		return is_shared ? DUMP_HUGE_SHARED : DUMP_HUGE_PRIVATE;
	if (is_shared)
		return is_nameless(process, mapping) ? DUMP_SHARED : DUMP_FILE_SHARED;
	if (mapping->backing == BACKING_ANONYMOUS)
		return mapping->readable || mapping->has_own_pages ? DUMP_PRIVATE : 0;
	return mapping->has_own_pages ? DUMP_PRIVATE | DUMP_FILE_PRIVATE : DUMP_FILE_PRIVATE;
}

static uint64_t dumped_bytes(const struct process *process, const struct mapping *mapping)
{
	if (mapping->dont_dump || mapping->backing == BACKING_DEVICE)
		return 0;
	if (mapping->backing == BACKING_KERNEL || (process->maps.coredump_filter & filter_bits(process, mapping)))
		return range_bytes(mapping->memory);
	if (mapping->inode != 0 && starts_binary(&process->maps, mapping))
		return page_bytes(); /* with the build ID */
	return 0;
}

/* Such a mapping gets no segment at all, so that a debugger does not show it as zeros. */
static bool is_left_out(const struct mapping *mapping)
{
	bool hides_holes = mapping_is_shared_memory(mapping) && mapping->shared && mapping->file_fd < 0;
	bool is_hidden = mapping->dont_dump && (mapping->inode == 0 || mapping_is_shared_memory(mapping));
	return mapping->is_vsyscall || is_hidden ||
	       (hides_holes && range_bytes(mapping->memory) > MAX_BLIND_SHARED_BYTES);
}

static size_t file_header_bytes(size_t word)
{
	return word == sizeof(uint64_t) ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
}

static size_t program_header_bytes(size_t word)
{
	return word == sizeof(uint64_t) ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

static size_t section_header_bytes(size_t word)
{
	return word == sizeof(uint64_t) ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
}

static struct plan_of_core plan_core(const struct living *living, size_t note_bytes)
{
	const struct process *process = &living->process;
	size_t word = living->architecture->word_bytes;
	struct plan_of_core plan = { 0 };
	FOREACH_N(mapping, process->maps.items, process->maps.count)
		if (!is_left_out(mapping))
			*APPEND(plan.segments, plan.segment_count) = (struct segment){
				.memory = mapping->memory,
				.file_bytes = dumped_bytes(process, mapping),
				.flags = mapping->readable * PF_R | mapping->writable * PF_W |
				         mapping->executable * PF_X,
			};

	plan.notes.start = file_header_bytes(word) + (1 + plan.segment_count) * program_header_bytes(word);
	plan.notes.end = plan.notes.start + note_bytes;
	plan.data_end = align_up(plan.notes.end, page_bytes());
	FOREACH_N(segment, plan.segments, plan.segment_count) {
		segment->offset = plan.data_end;
		plan.data_end += segment->file_bytes;
	}
	return plan;
}

/* The file's header cannot count so many, and a section header at the core's end does instead. */
static bool has_too_many_headers(const struct plan_of_core *plan)
{
	return 1 + plan->segment_count >= PN_XNUM;
}

static void put_file_header(FILE *out, const struct architecture *architecture, const struct plan_of_core *plan)
{
	size_t word = architecture->word_bytes;
	bool has_section = has_too_many_headers(plan);
	uint8_t class = word == sizeof(uint64_t) ? ELFCLASS64 : ELFCLASS32;
	uint8_t identity[EI_NIDENT] = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, class, ELFDATA2LSB, EV_CURRENT };
	fwrite(identity, 1, sizeof(identity), out);
	put_number(out, ET_CORE, 2);
	put_number(out, architecture->machine, 2);
	put_number(out, EV_CURRENT, 4);
	put_number(out, 0, word);                       /* the entry point */
	put_number(out, file_header_bytes(word), word); /* where the program headers are */
	put_number(out, has_section ? plan->data_end : 0, word);
	put_number(out, 0, 4); /* flags */
	put_number(out, file_header_bytes(word), 2);
	put_number(out, program_header_bytes(word), 2);
	put_number(out, has_section ? PN_XNUM : 1 + plan->segment_count, 2);
	put_number(out, has_section ? section_header_bytes(word) : 0, 2);
	put_number(out, has_section, 2);
	put_number(out, SHN_UNDEF, 2);
}

static void put_program_header(FILE *out, size_t word, unsigned type, struct segment segment)
{
	put_number(out, type, 4);
	if (word == sizeof(uint64_t))
		put_number(out, segment.flags, 4);
	put_number(out, segment.offset, word);
	put_number(out, segment.memory.start, word);
	put_number(out, 0, word); /* the physical address */
	put_number(out, segment.file_bytes, word);
	put_number(out, range_bytes(segment.memory), word);
	if (word == sizeof(uint32_t))
		put_number(out, segment.flags, 4);
	put_number(out, type == PT_LOAD ? page_bytes() : 4, word);
}

static void put_zeros(FILE *out, uint64_t bytes)
{
	static const char zeros[64 * KIB];
	for (; bytes > 0 && !ferror(out); bytes -= MIN(bytes, sizeof(zeros)))
		fwrite(zeros, 1, MIN(bytes, sizeof(zeros)), out);
}

static void put_section_header(FILE *out, size_t word, const struct plan_of_core *plan)
{
	put_zeros(out, 8 + 3 * word);
	put_number(out, 1, word); /* the number of sections */
	put_number(out, SHN_UNDEF, 4);
	put_number(out, 1 + plan->segment_count, 4);
	put_zeros(out, 2 * word);
}

static int put_run(FILE *out, const struct process *process, struct page_run run, char *buffer)
{
	while (range_bytes(run.memory) > 0 && !ferror(out)) {
		struct page_run piece = run;
		piece.memory.end = MIN(run.memory.end, run.memory.start + PIECE_BYTES);
		run.memory.start = piece.memory.end;
		int r = memory_read_run(process, piece, true, buffer);
		if (r >= 0)
			r = process_check_dumping(process);
		if (r < 0)
			return r;
		fwrite(buffer, 1, range_bytes(piece.memory), out);
	}
	return 0;
}

/* Pages that were never touched are not read, since that would add to the memory of a process that lives on. */
static int put_segment(FILE *out, const struct process *process, const struct segment *segment, char *buffer)
{
	struct range left = segment_dumped(segment);
	struct page_walk walk;
	struct page_run run;
	int r = 0;
	page_walk_start(&walk, process, maps_find(&process->maps, left.start), left);
	while (!ferror(out) && (r = page_walk_next(&walk, &run)) > 0) {
		put_zeros(out, run.memory.start - left.start);
		left.start = run.memory.end;
		r = put_run(out, process, run, buffer);
		if (r < 0)
			break;
	}
	/* The memory of a process that was killed looks untouched too. */
	if (r >= 0 && range_bytes(left) > 0)
		r = process_check_dumping(process);
	if (r >= 0)
		put_zeros(out, range_bytes(left));
	return r;
}

static int put_core(FILE *out, const struct living *living)
{
	size_t word = living->architecture->word_bytes, note_bytes;
	AUTO_FREE char *notes = NULL, *buffer = must(malloc(PIECE_BYTES));
	FILE *notes_out = must(open_memstream(&notes, &note_bytes));
	living_write_notes(living, notes_out);
	fclose(notes_out);
	struct plan_of_core plan = plan_core(living, note_bytes);
	AUTO_FREE struct segment *segments = plan.segments;

	put_file_header(out, living->architecture, &plan);
	put_program_header(out, word, PT_NOTE,
	                   (struct segment){ .offset = plan.notes.start, .file_bytes = note_bytes });
	FOREACH_N(segment, segments, plan.segment_count)
		put_program_header(out, word, PT_LOAD, *segment);
	fwrite(notes, 1, note_bytes, out);
	put_zeros(out, align_up(plan.notes.end, page_bytes()) - plan.notes.end);
	fflush(out);

	FOREACH_N(segment, segments, plan.segment_count) {
		int r = put_segment(out, &living->process, segment, buffer);
		if (r < 0 || ferror(out))
			return r;
	}
	if (has_too_many_headers(&plan))
		put_section_header(out, word, &plan);
	return 0;
}

int living_send_core(struct living *living, int socket_fd)
{
	int r = process_open_memory(&living->process);
	if (r >= 0)
		r = maps_add_details(&living->process.maps, living->process.dir_fd);
	if (r >= 0) {
		/* The caller keeps SIGPIPE away. Most captures read only the start, and the rest from the process. */
		AUTO_FILE FILE *out = must(fdopen(fcntl(socket_fd, F_DUPFD_CLOEXEC, 0), "w"));
		r = put_core(out, living);
	}
	shutdown(socket_fd, SHUT_WR);
	fd_wait(socket_fd, POLLRDHUP, UNLIMITED);
	return MIN(r, 0);
}

void living_hold(pid_t pid, int socket_fd)
{
	AUTO(living_free) struct living living = LIVING_NONE;
	struct message_header header = { .error = living_stop(&living, pid, pid) };
	if (header.error == 0)
		header.numbers[0] = living.threads->tid;
	alarm(0);
	int r = message_send((struct channel){ .fd = socket_fd }, header, NULL, 0, &living.process.mem_fd,
	                     header.error == 0);
	if (r >= 0 && header.error == 0)
		living_send_core(&living, socket_fd);
}
