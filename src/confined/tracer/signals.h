/* The frames that the kernel makes for signal handlers. They tell what happened before a handler ended the process. */
#pragma once

#include "explain/findings.h"
#include "tracer/image.h"
#include "tracer/registers.h"

/* Whether a handler returns to this address. */
bool signal_is_trampoline(const struct image *image, uint64_t address);
/* Takes the registers with which a handler returns, and gives the place of its ucontext_t. */
uint64_t signal_find_context(const struct image *image, const struct registers *registers);
/* Gives the registers that the signal interrupted. False if they cannot be read. */
bool signal_read_registers(const struct image *image, uint64_t context, struct registers *ret);
struct caught_signal signal_read_caught(const struct image *image, uint64_t context);
/*
 * The context of a handler that has just returned to these registers. It is still below the stack pointer, or
 * this is 0.
 */
uint64_t signal_find_old_context(const struct image *image, const struct registers *registers);
