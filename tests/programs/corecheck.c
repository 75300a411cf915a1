/*
 * corecheck CORE ADDRESS WORD...: exits 0 if the core is whole and holds the crasher's heap. It shares no code with
 * corecatch.
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heap.h"

static void read_exactly(int fd, void *buffer, size_t length, uint64_t offset)
{
	if (pread(fd, buffer, length, offset) != (ssize_t)length)
		errx(1, "the core ends before offset %#lx", offset + length);
}

static uint64_t find_offset(int fd, uint64_t address)
{
	struct stat st;
	Elf64_Ehdr ehdr;
	uint64_t offset = 0;
	read_exactly(fd, &ehdr, sizeof(ehdr), 0);
	if (fstat(fd, &st) < 0 || memcmp(ehdr.e_ident, ELFMAG, SELFMAG) != 0 || ehdr.e_type != ET_CORE)
		errx(1, "not a core");

	for (size_t i = 0; i < ehdr.e_phnum; i++) {
		Elf64_Phdr phdr;
		read_exactly(fd, &phdr, sizeof(phdr), ehdr.e_phoff + i * sizeof(phdr));
		if (phdr.p_filesz > 0 && phdr.p_offset + phdr.p_filesz > (uint64_t)st.st_size)
			errx(1, "the core is cut short");
		if (phdr.p_type == PT_LOAD && address - phdr.p_vaddr < phdr.p_filesz)
			offset = phdr.p_offset + (address - phdr.p_vaddr);
	}
	if (!offset)
		errx(1, "the heap is in no segment");
	return offset;
}

int main(int argc, char **argv)
{
	static uint64_t expected[ISLAND_BYTES / 8], found[ISLAND_BYTES / 8];
	struct heap heap = { 0 };
	for (int i = 3; i < argc; i++)
		heap_take_word(&heap, argv[i]);
	int fd = heap.bytes ? open(argv[1], O_RDONLY) : -1;
	if (fd < 0)
		errx(2, "usage: corecheck CORE ADDRESS heap=SIZE [spread=SIZE] [random]");

	uint64_t start = find_offset(fd, strtoull(argv[2], NULL, 16));
	for (uint64_t at = 0; at < heap.bytes; at += ISLAND_BYTES) {
		size_t length = heap.bytes - at < ISLAND_BYTES ? heap.bytes - at : ISLAND_BYTES;
		heap_fill(&heap, expected, at, length);
		read_exactly(fd, found, length, start + heap_island_offset(&heap, at));
		if (memcmp(expected, found, length) != 0)
			errx(1, "the heap is wrong in its MiB %lu", at >> 20);

		if (heap.spread_bytes >= 2 * heap.bytes) {
			read_exactly(fd, found, 4096, start + heap_island_offset(&heap, at) + length);
			if (found[0] || memcmp(found, found + 1, 4096 - 8) != 0)
				errx(1, "the gap after MiB %lu is not zeros", at >> 20);
		}
	}
	return 0;
}
