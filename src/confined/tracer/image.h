/* The crashed process, put together again from its stacks, its core and its binaries. */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/json.h"
#include "contents/contents.h"

/* The process ends with this one trace, so nothing of it is freed. It points into itself, and must not be moved. */
struct image {
	Dwfl *dwfl;
	Elf *core;
	const struct core_head *head;
	const struct core_notes *notes;
	struct source memory; /* the stacks; failing that the full core; failing that a read-only part of a binary */
	bool has_full_core;

	struct corefile stacks_file, full_file;
	struct contents full_contents;
	struct parsed_core stacks;
	struct core_head full_head;
	struct core_memory mapped_stacks, cached_full;
	uint8_t *stacks_bytes;
	struct cached_block *cache;
};

/* What is known of one binary, beside libdw's own data. A descriptor is -1 for none. */
struct module_files {
	int debug_fd;         /* its separate debug file */
	int shared_fd;        /* the file that dwz has made of what that shares with others */
	int package_fd;       /* its .dwp file */
	const json_t *splits; /* descriptors of its .dwo files, by their paths */
	json_t *reply;        /* which gets the paths of those that are needed */

	/* These are filled in when they are first needed. */
	Elf *package;
	struct go_module *go;
	struct ranges functions;
};

struct module_files *module_files_of(Dwfl_Module *module) __attribute__((returns_nonnull));
/* NULL if there is no such section. */
Elf_Data *elf_section_data(Elf *elf, const char *name);

/* The request is described in main.c. ret_modules gets the build ID and the package note of each module in it. */
int image_open(struct image *image, const json_t *request, json_t **ret_modules);
/* NULL if the address is in none. */
Dwfl_Module *image_module(const struct image *image, uint64_t address);
/* A word of the core's size, or 0. */
uint64_t image_word(const struct image *image, uint64_t address);
/* The same, for a word that may be a signed return address. */
uint64_t image_return_address(const struct image *image, uint64_t place);
/* Whether the address is in the code of a binary. */
bool image_is_code(const struct image *image, uint64_t address);
bool image_is_generated_code(const struct image *image, uint64_t address);
/* The name of the call that a thread at this place is in, or NULL. */
char *image_system_call(const struct image *image, const struct core_thread *thread, uint64_t pc);
/* Reads what a loaded segment has at an address that it was linked for. Its flags must include none of unwanted. */
int elf_read(Elf *elf, unsigned unwanted, void *buffer, size_t length, uint64_t address);
