/* DWARF says where a variable is by a small program for a stack machine. libdw decodes those, and this runs them. */
#pragma once

#include "tracer/registers.h"
#include "tracer/scopes.h"

/* A frame on the machine's stack, with all that an expression may ask of it. */
struct live_frame {
	const struct image *image;
	struct registers registers;
	const uint8_t *floats;     /* its floating-point registers, or NULL */
	struct scopes scopes;      /* the first is its function */
	struct live_frame *caller; /* NULL if it is not known for sure */
};

enum found {
	FOUND_VALUE,
	FOUND_OPTIMIZED_OUT,
	FOUND_NOTHING, /* the core lacks it, or it is described in a way that is not understood */
};

/* Gives the bytes of a variable of up to 8 of them. */
enum found expression_read_variable(struct live_frame *frame, Dwarf_Die *variable, size_t bytes, uint64_t *ret);
/* The 64 bits of a number that has only so many bytes, at least one. */
uint64_t number_extend(uint64_t value, uint64_t bytes, bool is_signed);
