/* From addresses to functions, files and lines, and from names to addresses. */
#pragma once

#include "runtime/runtime.h"
#include "tracer/image.h"

/* Adds the calls that are inlined at the address, and then its function. It sets all that a binary tells of them. */
void symbols_add_frames(const struct image *image, uint64_t address, struct frames *frames);
/* Where the function starts that holds the address, by its symbol. 0 if it has none. */
uint64_t symbols_function_start(const struct image *image, uint64_t address);
bool symbols_function_ends_at(const struct image *image, uint64_t address);
/* The name of the function that the loader puts at this place, as for a PLT. NULL if there is none. */
const char *symbols_import_at(const struct image *image, uint64_t place);
/* NULL stays NULL. */
char *symbols_demangle(const char *symbol);
/* For the runtimes. */
struct symbols symbols_of(struct image *image);
/* What unwind tables say of the address, or NULL. The caller frees it. */
Dwarf_Frame *symbols_unwind_rule(const struct image *image, uint64_t address, Dwarf_Addr *ret_bias);
/* The name of the global variable that starts at the address, or NULL. */
char *symbols_variable_at(const struct image *image, uint64_t address);
