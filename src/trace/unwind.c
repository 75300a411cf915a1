/* Unwinds a stacks core with libdw, against the binaries that it is handed and no others. */
#include "trace/unwind.h"

#include <elfutils/libdwfl.h>
#include <gelf.h>
#include <sys/mman.h>

#include "archive/corefile.h"
#include "base/io.h"
#include "base/text.h"
#include "trace/signature.h"

#define NT_PACKAGE 0xcafe1a7e
#define MAX_NAME_LENGTH 400

char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

struct unwinder {
	Dwfl *dwfl;
	const struct core_view *view;
	FILE *out;
	json_t *reply;
	size_t thread_count;
	uint64_t wild_pc; /* where the crashed thread jumped, if there is no code; else UNKNOWN */
	struct frame_name frames[TRACE_MAX_FRAMES];
	size_t frame_count;
};

/* The text of its package note as a JSON string, or NULL. */
static json_t *read_package(Elf *elf)
{
	GElf_Phdr phdr;
	for (int i = 0; gelf_getphdr(elf, i, &phdr); i++) {
		if (phdr.p_type != PT_NOTE)
			continue;
		Elf_Data *data = elf_getdata_rawchunk(elf, phdr.p_offset, phdr.p_filesz, ELF_T_NHDR);
		GElf_Nhdr note;
		for (size_t at = 0, name, value; data && (at = gelf_getnote(data, at, &note, &name, &value));) {
			const char *bytes = data->d_buf;
			if (note.n_type == NT_PACKAGE && note.n_namesz == 4 && memcmp(bytes + name, "FDO", 4) == 0)
				return json_stringn(bytes + value, strnlen(bytes + value, MIN(note.n_descsz, KIB)));
		}
	}
	return NULL;
}

static json_t *describe_module(Dwfl_Module *module)
{
	json_t *facts = json_object();
	GElf_Addr address;
	Elf *elf = dwfl_module_getelf(module, &address); /* NULL for NULL */
	if (!elf)
		return facts;

	const unsigned char *bits;
	AUTO_FREE char *id = NULL;
	for (int i = 0, length = dwfl_module_build_id(module, &bits, &address); i < MIN(length, 64); i++)
		text_append(&id, "%02x", bits[i]);
	object_set_text(facts, "build_id", id);
	json_object_set_new(facts, "package", read_package(elf));
	return facts;
}

static void report_vdso(Dwfl *dwfl, const struct core_view *view)
{
	const struct segment *segment =
		core_head_find_segment(&view->head, core_notes_auxv(&view->notes, AT_SYSINFO_EHDR));
	if (!segment || segment->file_bytes > MIB)
		return;

	AUTO_FREE void *image = must(malloc(segment->file_bytes));
	int fd = memfd_create("vdso", MFD_CLOEXEC);
	if (source_read(view->memory, image, segment->file_bytes, segment->memory.start) < 0 ||
	    pwrite_all(fd, image, segment->file_bytes, 0) < 0 ||
	    !dwfl_report_elf(dwfl, "linux-vdso.so.1", "linux-vdso.so.1", fd, segment->memory.start, false))
		fd_close(&fd);
}

static void report_modules(struct unwinder *unwinder, const json_t *modules)
{
	json_t *facts = json_array(), *entry;
	size_t i;
	json_array_foreach(modules, i, entry) {
		const char *path = object_text(entry, "path");
		int fd = object_number(entry, "fd", UNKNOWN);
		Dwfl_Module *module = NULL;
		if (fd >= 0)
			module = dwfl_report_elf(unwinder->dwfl, path_basename(path), path, fd,
			                         object_number(entry, "start", 0), false);
		json_array_append_new(facts, describe_module(module));
	}
	report_vdso(unwinder->dwfl, unwinder->view);
	dwfl_report_end(unwinder->dwfl, NULL, NULL);
	json_object_set_new(unwinder->reply, "modules", facts);
}

/* After a call through a bad pointer there is nothing to unwind by. Puts the thread back into the caller. */
static uint64_t undo_wild_call(const struct core_view *view, uint8_t *image)
{
	const struct core_thread *thread = view->notes.threads;
	const struct architecture *architecture = view->head.architecture;
	size_t word = view->head.word_bytes;
	if (!architecture->call_pushes_return_address ||
	    range_bytes(thread->registers) <
	            (MAX(architecture->program_counter, architecture->stack_pointer) + 1) * word)
		return UNKNOWN;

	uint8_t *registers = image + view->head.notes.start + thread->registers.start;
	uint8_t *pc = registers + architecture->program_counter * word,
		*sp = registers + architecture->stack_pointer * word;
	uint64_t target = word_decode(pc, word), caller = 0;
	if (target != view->notes.fault_address || source_read(view->memory, &caller, word, thread->stack_pointer) < 0)
		return UNKNOWN;
	memcpy(pc, &(uint64_t){ caller - 1 }, word);
	memcpy(sp, &(uint64_t){ thread->stack_pointer + word }, word);
	return target;
}

static char *function_name(const char *symbol)
{
	AUTO_FREE char *plain = must(strndup(symbol, strcspn(symbol, "@")));
	AUTO_FREE char *demangled = NULL;
	if (text_after(plain, "_Z"))
		demangled = __cxa_demangle(plain, NULL, NULL, NULL);
	AUTO_FREE char *cut = must(strndup(demangled ?: plain, MAX_NAME_LENGTH));
	return text_printable(cut);
}

static void print_frame(struct unwinder *unwinder, uint64_t pc, uint64_t lookup, bool interrupted)
{
	Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, lookup);
	Dwarf_Addr start = 0, end = 0;
	const char *module_name = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
	struct frame_name *frame = &unwinder->frames[unwinder->frame_count];
	*frame = (struct frame_name){ .interrupted = interrupted };
	fprintf(unwinder->out, "#%-2zu 0x%016" PRIx64, unwinder->frame_count++, pc);
	if (!module || lookup >= end) {
		fputs(" ??\n", unwinder->out);
		return;
	}

	const char *symbol = dwfl_module_addrname(module, lookup);
	if (symbol)
		frame->function = function_name(symbol);
	frame->module = module_name;
	frame->module_offset = pc - start;
	fprintf(unwinder->out, " %s", frame->function ?: "??");

	int line = 0;
	const char *file = dwfl_lineinfo(dwfl_module_getsrc(module, lookup), NULL, &line, NULL, NULL, NULL);
	AUTO_FREE char *place = text_format("(%.80s + 0x%" PRIx64 ")", module_name, frame->module_offset);
	if (file)
		text_append(&place, " at %.200s:%d", file, line);
	AUTO_FREE char *printable = text_printable(place);
	fprintf(unwinder->out, " %s\n", printable);
}

static int visit_frame(Dwfl_Frame *state, void *context)
{
	struct unwinder *unwinder = context;
	Dwarf_Addr pc;
	bool is_exact; /* else it is a return address, just past the call */
	if (!dwfl_frame_pc(state, &pc, &is_exact))
		return DWARF_CB_ABORT;

	print_frame(unwinder, pc, pc - !is_exact, is_exact && unwinder->frame_count > 0);
	if (unwinder->frame_count == TRACE_MAX_FRAMES)
		return DWARF_CB_ABORT;
	return DWARF_CB_OK;
}

static bool has_overflowed(const struct core_notes *notes)
{
	uint64_t pointer = notes->threads[0].stack_pointer, fault = notes->fault_address;
	return fault != UNKNOWN && MAX(pointer, fault) - MIN(pointer, fault) < 64 * KIB;
}

static void reply_with_frames(const struct unwinder *unwinder)
{
	AUTO(text_list_free) struct text_list names;
	signature_frames(unwinder->frames, unwinder->frame_count, has_overflowed(&unwinder->view->notes), &names);
	json_t *array = must(json_array());
	FOREACH_N(name, names.items, names.count)
		json_array_append_new(array, json_string(*name));
	json_object_set_new(unwinder->reply, "frames", array);
}

static int visit_thread(Dwfl_Thread *thread, void *context)
{
	struct unwinder *unwinder = context;
	bool crashed = unwinder->thread_count++ == 0;

	if (!crashed)
		fputc('\n', unwinder->out);
	fprintf(unwinder->out, "Stack trace of thread %d:\n", dwfl_thread_tid(thread));
	if (crashed && unwinder->wild_pc != UNKNOWN)
		print_frame(unwinder, unwinder->wild_pc, unwinder->wild_pc, false);
	dwfl_thread_getframes(thread, visit_frame, unwinder);
	if (crashed)
		reply_with_frames(unwinder);

	while (unwinder->frame_count > 0)
		free(unwinder->frames[--unwinder->frame_count].function);
	if (unwinder->thread_count == TRACE_MAX_THREADS)
		return DWARF_CB_ABORT;
	return DWARF_CB_OK;
}

static int print_threads(struct unwinder *unwinder, uint8_t *image, size_t image_bytes)
{
	Elf *core = elf_memory((char *)image, image_bytes);
	if (!core || dwfl_core_file_attach(unwinder->dwfl, core) < 0)
		return -EBADMSG;

	AUTO_FREE char *text = NULL;
	size_t length;
	unwinder->out = must(open_memstream(&text, &length));
	dwfl_getthreads(unwinder->dwfl, visit_thread, unwinder);
	if (unwinder->view->notes.thread_count > unwinder->thread_count)
		fprintf(unwinder->out, "\n%zu more threads are not shown.\n",
		        unwinder->view->notes.thread_count - unwinder->thread_count);
	fclose(unwinder->out);
	object_set_text(unwinder->reply, "trace", text);
	if (unwinder->thread_count == 0)
		return -EBADMSG;
	return 0;
}

/* Without a debug link, libdw would find the stripped program at its old path, and take that for the answer. */
static int find_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, const char *path,
                          const char *link, GElf_Word checksum, char **ret_path)
{
	if (!link)
		path = NULL;
	return dwfl_standard_find_debuginfo(module, data, name, base, path, link, checksum, ret_path);
}

int unwind(const json_t *request, json_t *reply)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_build_id_find_elf,
		                                  .find_debuginfo = find_debuginfo };

	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open(&file, object_number(request, "core", UNKNOWN), false);
	if (r >= 0)
		r = core_view_open(&view, &file);
	if (r < 0)
		return r;
	if (view.notes.thread_count == 0)
		return -EBADMSG;

	/* The process ends with this one trace, so neither the mapping nor libdw's state is freed. */
	uint8_t *image = mmap(NULL, file.size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.fd, 0);
	if (image == MAP_FAILED)
		return last_error();
	struct unwinder unwinder = { .dwfl = must(dwfl_begin(&callbacks)),
		                     .view = &view,
		                     .reply = reply,
		                     .wild_pc = undo_wild_call(&view, image) };
	report_modules(&unwinder, json_object_get(request, "modules"));
	return print_threads(&unwinder, image, file.size_bytes);
}
