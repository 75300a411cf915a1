#include "base/child.h"
#include "elfcore/linkmap.h"
#include "elfcore/selection.h"
#include "elfcore/stacks.h"
#include "unit.h"

#include <sys/auxv.h>

static int make_core(const Elf64_Phdr *phdrs, size_t count)
{
	Elf64_Ehdr ehdr = { { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB },
		            ET_CORE,
		            EM_X86_64,
		            .e_phoff = sizeof(ehdr),
		            .e_phentsize = sizeof(*phdrs),
		            .e_phnum = count };
	int fd = child_buffer("");
	assert_int_equal(pwrite_all(fd, &ehdr, sizeof(ehdr), 0), 0);
	assert_int_equal(pwrite_all(fd, phdrs, count * sizeof(*phdrs), sizeof(ehdr)), 0);
	assert_int_equal(file_resize(fd, MIB), 0);
	return fd;
}

TEST(the_size_follows_from_headers_in_any_order)
{
	const Elf64_Phdr phdrs[] = { { PT_NOTE, 0, 300, .p_filesz = 20 },
		                     { PT_LOAD, 0, 4096, 0x9000, 0, 4096, 8192 },
		                     { PT_LOAD, 0, 8192, 0x1000, 0, 8192, 8192 } };
	AUTO_CLOSE int fd = make_core(phdrs, COUNT(phdrs));
	AUTO(core_head_free) struct core_head head = { 0 };
	assert_int_equal(core_head_read(&head, source_from_fd(&fd)), 0);
	assert_int_equal(head.core_bytes, 16384);

	/* What the kernel left out is missing, and never zeros. */
	char byte;
	struct source memory = core_memory_source(&(struct core_memory){ &head, source_from_fd(&fd), true });
	assert_int_equal(source_read(memory, &byte, 1, 0x9fff), 0);
	assert_int_equal(source_read(memory, &byte, 1, 0xa000), -EFAULT);
}

TEST(overlapping_segments_are_corrupt)
{
	const Elf64_Phdr phdrs[] = { { PT_LOAD, 0, 4096, 0x1000, 0, 0, 8192 },
		                     { PT_LOAD, 0, 4096, 0x2000, 0, 0, 8192 } };
	AUTO_CLOSE int fd = make_core(phdrs, COUNT(phdrs));
	assert_int_equal(core_head_read(&(struct core_head){ 0 }, source_from_fd(&fd)), HEAD_CORRUPT);
}

TEST(our_own_link_map_names_libc)
{
	const uint64_t auxv[] = { AT_PHDR, getauxval(AT_PHDR), AT_PHNUM, getauxval(AT_PHNUM) };
	AUTO_CLOSE int fd = open("/proc/self/mem", O_RDONLY);
	AUTO(link_map_free) struct link_map map;
	link_map_read(&map,
	              &(struct core_notes){ .word_bytes = 8, .auxv = (const void *)auxv, .auxv_bytes = sizeof(auxv) },
	              source_from_fd(&fd));

	size_t found = 0;
	FOREACH_N(entry, map.entries, map.count)
		found += text_ends_with(entry->name, "/libc.so.6");
	assert_int_equal(found, 1);
}

/* Its program headers are at 0, its r_debug at 128, and from 256 on come nodes without end. */
static int read_endless_list(void *context, void *buffer, size_t length, uint64_t address)
{
	Elf64_Phdr dynamic = { PT_DYNAMIC, .p_vaddr = 64, .p_memsz = 16 };
	uint64_t words[8] = { DT_DEBUG, 128 };
	if (address >= 128)
		memcpy(words, (uint64_t[]){ 1, 256, 0, address + 64, address > 256 ? address - 64 : 0 }, 40);
	memcpy(buffer, address == 0 ? (void *)&dynamic : words, length);
	++*(size_t *)context;
	return 0;
}

TEST(an_endless_link_map_is_cut_at_the_limit)
{
	const uint64_t auxv[] = { AT_PHNUM, 1 };
	size_t reads = 0;
	AUTO(link_map_free) struct link_map map;
	link_map_read(&map,
	              &(struct core_notes){ .word_bytes = 8, .auxv = (const void *)auxv, .auxv_bytes = sizeof(auxv) },
	              (struct source){ read_endless_list, &reads });
	assert_int_equal(map.count, LINK_MAP_MAX_ENTRIES);
	assert_true(reads < 3UL * LINK_MAP_MAX_ENTRIES);
}

TEST(a_stack_that_only_resembles_a_signal_frame_stays_whole)
{
	const Elf64_Phdr stack = { PT_LOAD, PF_W, 4096, 0x100000, 0, 65536, 65536 };
	AUTO_CLOSE int fd = make_core(&stack, 1);
	AUTO(core_head_free) struct core_head head = { 0 };
	assert_int_equal(core_head_read(&head, source_from_fd(&fd)), 0);

	/* Two zeros and then a pointer into the stack read as an alternate stack from 0 up to that pointer. */
	const uint64_t words[19] = { 0, 0, 0x102000, [18] = 0x108000 };
	assert_int_equal(pwrite_all(fd, words, sizeof(words), 4096 + 0x1100), 0);
	struct core_notes notes = { .threads = &(struct core_thread){ .stack_pointer = 0x101000 },
		                    .thread_count = 1,
		                    .word_bytes = 8 };
	AUTO(stacks_free)
	struct stacks stacks = { &head, &notes,
		                 core_memory_source(&(struct core_memory){ &head, source_from_fd(&fd), true }) };
	stacks_select(&stacks);
	assert_int_equal(stacks.ranges.count, 1);
	assert_int_equal(stacks.ranges.items[0].end, 0x110000);
}

RUN(cmocka_unit_test(the_size_follows_from_headers_in_any_order), cmocka_unit_test(overlapping_segments_are_corrupt),
    cmocka_unit_test(our_own_link_map_names_libc), cmocka_unit_test(an_endless_link_map_is_cut_at_the_limit),
    cmocka_unit_test(a_stack_that_only_resembles_a_signal_frame_stays_whole))
