/* Opens what the daemon has handed over. libdw gets these files and no others. */
#include "tracer/image.h"

#include <gelf.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"
#include "tracer/repack.h"

#define NT_PACKAGE 0xcafe1a7e
/* A compressed core is unpacked 4 MiB at a time, so what has been read of it is kept. */
#define CACHED_BLOCKS 1024
#define CACHED_BLOCK_BYTES (16 * KIB)

struct cached_block {
	uint64_t offset, length;
	uint8_t bytes[CACHED_BLOCK_BYTES];
};

/* The JSON of its package note, or NULL. */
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
				return json_loadb(bytes + value, strnlen(bytes + value, MIN(note.n_descsz, KIB)), 0,
				                  NULL);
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

static void report_vdso(const struct image *image)
{
	const struct segment *segment =
		core_head_find_segment(image->head, core_notes_auxv(image->notes, AT_SYSINFO_EHDR));
	if (!segment || segment->file_bytes > MIB)
		return;

	AUTO_FREE void *bytes = must(malloc(segment->file_bytes));
	int fd = memfd_create("vdso", MFD_CLOEXEC);
	if (source_read(image->stacks.memory, bytes, segment->file_bytes, segment->memory.start) < 0 ||
	    pwrite_all(fd, bytes, segment->file_bytes, 0) < 0 ||
	    !dwfl_report_elf(image->dwfl, "linux-vdso.so.1", "linux-vdso.so.1", fd, segment->memory.start, false))
		fd_close(&fd);
}

struct module_files *module_files_of(Dwfl_Module *module)
{
	void **kept;
	dwfl_module_info(module, &kept, NULL, NULL, NULL, NULL, NULL, NULL);
	if (!*kept) {
		struct module_files *files = must(malloc(sizeof(*files)));
		*files = (struct module_files){ .debug_fd = -1, .shared_fd = -1, .package_fd = -1 };
		*kept = files;
	}
	return *kept;
}

static json_t *report_modules(const struct image *image, const json_t *modules)
{
	json_t *facts = json_array(), *entry;
	size_t i;
	json_array_foreach(modules, i, entry) {
		AUTO_FREE char *path = text_unescape(object_text(entry, "path"));
		int fd = object_number(entry, "fd", UNKNOWN);
		Dwfl_Module *module = NULL;
		if (fd >= 0)
			module = dwfl_report_elf(image->dwfl, path, path, fd, object_number(entry, "start", 0), false);
		json_t *reply = describe_module(module);
		json_array_append_new(facts, reply);
		if (module)
			*module_files_of(module) = (struct module_files){
				.debug_fd = object_number(entry, "debug", UNKNOWN),
				.shared_fd = object_number(entry, "shared", UNKNOWN),
				.package_fd = object_number(entry, "package", UNKNOWN),
				.splits = json_object_get(entry, "splits"),
				.reply = reply,
			};
	}
	report_vdso(image);
	dwfl_report_end(image->dwfl, NULL, NULL);
	return facts;
}

/* libdw asks for a binary's debug file, and then, with no checksum, for the file that this one refers to. */
static int find_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, const char *path,
                          const char *link, GElf_Word checksum, char **ret_path)
{
	(void)data, (void)name, (void)base, (void)path, (void)ret_path;
	struct module_files *files = module_files_of(module);
	if (link && checksum == 0)
		return repack_if_compressed(TAKE(files->shared_fd, -1));
	Elf *binary = dwfl_module_getelf(module, &(GElf_Addr){ 0 });
	if (files->debug_fd >= 0)
		return repack_for_binary(TAKE(files->debug_fd, -1), binary);
	return repack_without_zstd(binary);
}

Elf_Data *elf_section_data(Elf *elf, const char *name)
{
	size_t names;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || !streq(elf_strptr(elf, names, header.sh_name), name))
			continue;
		if (header.sh_flags & SHF_COMPRESSED)
			elf_compress(section, 0, 0);
		return elf_getdata(section, NULL);
	}
	return NULL;
}

Dwfl_Module *image_module(const struct image *image, uint64_t address)
{
	Dwfl_Module *module = dwfl_addrmodule(image->dwfl, address);
	Dwarf_Addr start = 0, end = 0;
	dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
	if (address < start || address >= end)
		return NULL;
	return module;
}

static bool find_segment(Elf *elf, uint64_t address, GElf_Phdr *ret)
{
	for (int i = 0; elf && gelf_getphdr(elf, i, ret); i++)
		if (ret->p_type == PT_LOAD && address - ret->p_vaddr < ret->p_filesz)
			return true;
	return false;
}

int elf_read(Elf *elf, unsigned unwanted, void *buffer, size_t length, uint64_t address)
{
	GElf_Phdr segment;
	if (!find_segment(elf, address, &segment) || (segment.p_flags & unwanted))
		return -EFAULT;

	size_t file_bytes = 0;
	const char *file = elf_rawfile(elf, &file_bytes);
	uint64_t offset = add_or_max(segment.p_offset, address - segment.p_vaddr);
	if (!file || add_or_max(offset, length) > file_bytes)
		return -EFAULT;
	memcpy(buffer, file + offset, length);
	return 0;
}

bool image_is_generated_code(const struct image *image, uint64_t address)
{
	bool is_code = false;
	FOREACH_N(code, image->head->code.items, image->head->code.count)
		is_code |= range_has(*code, address);
	return is_code && !image_module(image, address) && !core_notes_find_file(image->notes, address);
}

/* The kernel sets a call that it will make again back to its instruction. */
char *image_system_call(const struct image *image, const struct core_thread *thread, uint64_t pc)
{
	const struct architecture *architecture = image->head->architecture;
	uint32_t code[2] = { 0 };
	if (!architecture->system_calls || (int64_t)thread->system_call < 0 || pc == 0)
		return NULL;
	uint32_t instruction = architecture->system_calls->instruction;
	source_read(image->memory, code, sizeof(code), pc - sizeof(*code));
	if (instruction != 0 && code[0] != instruction && code[1] != instruction)
		return NULL;
	return seccomp_syscall_resolve_num_arch(seccomp_arch_resolve_name(architecture->name), thread->system_call)
	               ?: text_copy("a system call");
}

bool image_is_code(const struct image *image, uint64_t address)
{
	GElf_Addr bias = 0;
	Elf *elf = dwfl_module_getelf(image_module(image, address), &bias);
	GElf_Phdr segment;
	return find_segment(elf, address - bias, &segment) && (segment.p_flags & PF_X);
}

static int read_mapped_stacks(void *context, void *buffer, size_t length, uint64_t offset)
{
	const struct image *image = context;
	if (add_or_max(offset, length) > image->stacks_file.size_bytes)
		return -ENODATA;
	memcpy(buffer, image->stacks_bytes + offset, length);
	return 0;
}

static int read_cached_full(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct image *image = context;
	for (size_t done = 0, step; done < length; done += step) {
		uint64_t within = (offset + done) % CACHED_BLOCK_BYTES, start = offset + done - within;
		struct cached_block *block = &image->cache[start / CACHED_BLOCK_BYTES % CACHED_BLOCKS];
		if (block->length == 0 || block->offset != start) {
			block->offset = start;
			block->length = MIN(CACHED_BLOCK_BYTES, sub_or_zero(image->full_file.size_bytes, start));
			if (source_read(contents_source(&image->full_contents), block->bytes, block->length, start) < 0)
				block->length = 0;
		}
		if (within >= block->length)
			return -ENODATA;
		step = MIN(length - done, block->length - within);
		memcpy((char *)buffer + done, block->bytes + within, step);
	}
	return 0;
}

static int read_memory(void *context, void *buffer, size_t length, uint64_t address)
{
	struct image *image = context;
	if (source_read(core_memory_source(&image->mapped_stacks), buffer, length, address) >= 0)
		return 0;
	if (image->has_full_core && source_read(core_memory_source(&image->cached_full), buffer, length, address) >= 0)
		return 0;

	GElf_Addr bias = 0;
	Elf *elf = dwfl_module_getelf(image_module(image, address), &bias);
	return elf_read(elf, PF_W, buffer, length, address - bias);
}

uint64_t image_word(const struct image *image, uint64_t address)
{
	uint8_t raw[sizeof(uint64_t)];
	if (source_read(image->memory, raw, image->head->word_bytes, address) < 0)
		return 0;
	return word_decode(raw, image->head->word_bytes);
}

uint64_t image_return_address(const struct image *image, uint64_t place)
{
	return core_notes_plain_address(image->notes, image_word(image, place));
}

static void open_full_core(struct image *image, const json_t *request)
{
	int fd = object_number(request, "full_core", UNKNOWN);
	bool is_compressed = json_is_true(json_object_get(request, "is_compressed"));
	image->full_contents.file = &image->full_file;
	if (fd < 0 || corefile_open(&image->full_file, fd, is_compressed) < 0 ||
	    core_head_read(&image->full_head, contents_source(&image->full_contents)) != HEAD_VALID)
		return;

	image->has_full_core = true;
	image->cache = must(calloc(CACHED_BLOCKS, sizeof(*image->cache)));
	image->cached_full = (struct core_memory){ .head = &image->full_head,
		                                   .backing = { .read = read_cached_full, .context = image },
		                                   .by_offset = true };
}

int image_open(struct image *image, const json_t *request, json_t **ret_modules)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_build_id_find_elf,
		                                  .find_debuginfo = find_debuginfo };

	*image = (struct image){
		.dwfl = must(dwfl_begin(&callbacks)),
		.head = &image->stacks.head,
		.notes = &image->stacks.notes,
		.memory = { .read = read_memory, .context = image },
	};
	int r = corefile_open(&image->stacks_file, object_number(request, "core", UNKNOWN), false);
	if (r >= 0)
		r = parsed_core_open(&image->stacks, &image->stacks_file);
	if (r < 0)
		return r;

	size_t bytes = image->stacks_file.size_bytes;
	image->stacks_bytes = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, image->stacks_file.fd, 0);
	if (image->stacks_bytes == MAP_FAILED)
		return last_error();
	image->mapped_stacks = (struct core_memory){ .head = image->head,
		                                     .backing = { .read = read_mapped_stacks, .context = image },
		                                     .by_offset = true };
	image->core = elf_memory((char *)image->stacks_bytes, bytes);
	if (!image->core || image->notes->thread_count == 0)
		return -EBADMSG;

	open_full_core(image, request);
	*ret_modules = report_modules(image, json_object_get(request, "modules"));
	return 0;
}
