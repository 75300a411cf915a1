/* The stack machine has only whole numbers. An expression that computes with other types gives nothing. */
#include "tracer/expression.h"

#include <dwarf.h>

#define MAX_STACK 64
#define MAX_STEPS 1000
/* Expressions refer to others: to the frame's base, and to what the callers have passed. */
#define MAX_NESTING 8
#define FLOAT_BYTES 16

struct machine {
	struct live_frame *frame;
	Dwarf_Attribute *attribute; /* that has the expression */
	unsigned nesting;
	uint64_t stack[MAX_STACK];
	size_t depth;
	bool is_value; /* the top of the stack is the variable itself, and not its address */
	enum found found;
};

static struct machine run(struct live_frame *frame, Dwarf_Attribute *attribute, unsigned nesting);

static void give_up(struct machine *machine, enum found found)
{
	if (machine->found == FOUND_VALUE)
		machine->found = found;
}

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth == MAX_STACK)
		give_up(machine, FOUND_NOTHING);
	else
		machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
	if (below_top < machine->depth)
		return machine->stack[machine->depth - 1 - below_top];
	give_up(machine, FOUND_NOTHING);
	return 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);
	machine->depth = sub_or_zero(machine->depth, 1);
	return value;
}

static uint64_t read_register(struct machine *machine, uint64_t number)
{
	const struct live_frame *frame = machine->frame;
	const struct call_layout *calls = frame->image->head->architecture->calls;
	uint64_t value = 0, float_index = number - calls->first_float;
	if (float_index < calls->float_count && frame->floats)
		memcpy(&value, frame->floats + float_index * FLOAT_BYTES, sizeof(value));
	else if (number < MAX_REGISTERS && registers_has(&frame->registers, number))
		value = frame->registers.values[number];
	else
		give_up(machine, FOUND_NOTHING);
	return value;
}

static uint64_t read_memory(struct machine *machine, uint64_t address, uint64_t bytes)
{
	uint64_t value = 0;
	if (bytes > sizeof(value) || source_read(machine->frame->image->memory, &value, bytes, address) < 0)
		give_up(machine, FOUND_NOTHING);
	return value;
}

static uint64_t run_inner(struct machine *machine, struct live_frame *frame, Dwarf_Attribute *attribute)
{
	struct machine inner = run(frame, attribute, machine->nesting + 1);
	uint64_t value = pop(&inner);
	give_up(machine, inner.found);
	return value;
}

/* The number of the register that such a location is, or UNKNOWN. */
static uint64_t register_of(Dwarf_Attribute *location)
{
	Dwarf_Op *operation;
	size_t count;
	if (!location || dwarf_getlocation(location, &operation, &count) < 0 || count != 1)
		return UNKNOWN;
	if (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31)
		return operation->atom - DW_OP_reg0;
	if (operation->atom == DW_OP_regx || operation->atom == DW_OP_regval_type ||
	    operation->atom == DW_OP_GNU_regval_type)
		return operation->number;
	return UNKNOWN;
}

static Dwarf_Attribute *either_attribute(Dwarf_Die *entry, unsigned standard, unsigned older, Dwarf_Attribute *room)
{
	return dwarf_attr(entry, standard, room) ?: dwarf_attr(entry, older, room);
}

/* Looks below the parent for the call that returns to the address, or with UNKNOWN for any that is made by a jump. */
static bool find_call(Dwarf_Die *parent, uint64_t address, unsigned depth, Dwarf_Die *ret)
{
	Dwarf_Attribute room;
	FOREACH_CHILD(child, parent) {
		Dwarf_Addr back = 0;
		if (dwarf_tag(child) != DW_TAG_call_site && dwarf_tag(child) != DW_TAG_GNU_call_site) {
			if (depth < MAX_SCOPES && find_call(child, address, depth + 1, ret))
				return true;
			continue;
		}
		dwarf_formaddr(either_attribute(child, DW_AT_call_return_pc, DW_AT_low_pc, &room), &back);
		if (back == address ||
		    (address == UNKNOWN && either_attribute(child, DW_AT_call_tail_call, DW_AT_GNU_tail_call, &room))) {
			*ret = *child;
			return true;
		}
	}
	return false;
}

static const char *name_of_function(Dwarf_Die *function)
{
	return entry_text(function, DW_AT_linkage_name) ?: dwarf_diename(function);
}

/* The caller's description of its call of this frame. After a jump, it has called some other function. */
static enum found find_own_call(struct live_frame *frame, Dwarf_Die *ret)
{
	struct live_frame *caller = frame->caller;
	Dwarf_Die called;
	Dwarf_Attribute room;
	if (!caller || caller->scopes.count == 0 ||
	    !find_call(caller->scopes.items, caller->registers.pc - caller->scopes.bias, 0, ret))
		return FOUND_OPTIMIZED_OUT;
	if (!dwarf_formref_die(either_attribute(ret, DW_AT_call_origin, DW_AT_abstract_origin, &room), &called))
		return FOUND_NOTHING;
	if (!streq(name_of_function(&called), name_of_function(frame->scopes.items)))
		return FOUND_OPTIMIZED_OUT;
	/* A function that jumps may have come back to its own start, with other arguments. */
	if (find_call(frame->scopes.items, UNKNOWN, 0, &called))
		return FOUND_NOTHING;
	return FOUND_VALUE;
}

/* What a register held when the function was entered, or what a parameter would have that is not passed any more. */
static uint64_t read_entry_value(struct machine *machine, Dwarf_Op *operation)
{
	Dwarf_Attribute room;
	Dwarf_Die call, parameter = { 0 }, named;
	uint64_t number = UNKNOWN;
	if (operation->atom == DW_OP_GNU_parameter_ref)
		dwarf_getlocation_die(machine->attribute, operation, &parameter);
	else if (dwarf_getlocation_attr(machine->attribute, operation, &room) == 0)
		number = register_of(&room);
	if (number == UNKNOWN && !parameter.addr)
		give_up(machine, FOUND_NOTHING);
	give_up(machine, find_own_call(machine->frame, &call));
	if (machine->found != FOUND_VALUE)
		return 0;

	FOREACH_CHILD(passed, &call) {
		bool is_it = number != UNKNOWN && register_of(dwarf_attr(passed, DW_AT_location, &room)) == number;
		if (dwarf_formref_die(either_attribute(passed, DW_AT_call_parameter, DW_AT_abstract_origin, &room),
		                      &named))
			is_it |= named.addr == parameter.addr;
		if (is_it && either_attribute(passed, DW_AT_call_value, DW_AT_GNU_call_site_value, &room))
			return run_inner(machine, machine->frame->caller, &room);
	}
	give_up(machine, FOUND_OPTIMIZED_OUT);
	return 0;
}

/* False if the operation is not one on two numbers. */
static bool compute(unsigned operation, uint64_t a, uint64_t b, uint64_t *ret)
{
	int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
	/* clang-format off */
	switch (operation) {
	case DW_OP_plus:  *ret = a + b; return true;
	case DW_OP_minus: *ret = a - b; return true;
	case DW_OP_mul:   *ret = a * b; return true;
	case DW_OP_and:   *ret = a & b; return true;
	case DW_OP_or:    *ret = a | b; return true;
	case DW_OP_xor:   *ret = a ^ b; return true;
	case DW_OP_shl:   *ret = a << (b % 64); return b < 64;
	case DW_OP_shr:   *ret = a >> (b % 64); return b < 64;
	case DW_OP_shra:  *ret = signed_a >> (b % 64); return b < 64;
	case DW_OP_div:   *ret = signed_a / MAX(signed_b, 1); return signed_b > 0;
	case DW_OP_mod:   *ret = a % MAX(b, 1U); return b > 0;
	case DW_OP_eq:    *ret = a == b; return true;
	case DW_OP_ne:    *ret = a != b; return true;
	case DW_OP_lt:    *ret = signed_a < signed_b; return true;
	case DW_OP_le:    *ret = signed_a <= signed_b; return true;
	case DW_OP_gt:    *ret = signed_a > signed_b; return true;
	case DW_OP_ge:    *ret = signed_a >= signed_b; return true;
	default:          return false;
	}
	/* clang-format on */
}

uint64_t number_extend(uint64_t value, uint64_t bytes, bool is_signed)
{
	unsigned unused_bits = 8 * (sizeof(value) - bytes);
	if (is_signed)
		return (int64_t)(value << unused_bits) >> unused_bits;
	return value << unused_bits >> unused_bits;
}

/* To a whole number of another width. */
static uint64_t convert(struct machine *machine, Dwarf_Op *operation, uint64_t value)
{
	Dwarf_Die type;
	if (operation->number == 0)
		return value;
	if (dwarf_getlocation_die(machine->attribute, operation, &type) == 0) {
		uint64_t bytes = entry_number(&type, DW_AT_byte_size), encoding = entry_number(&type, DW_AT_encoding);
		if (bytes > 0 && bytes <= sizeof(value) && (encoding == DW_ATE_signed || encoding == DW_ATE_unsigned))
			return number_extend(value, bytes, encoding == DW_ATE_signed);
	}
	give_up(machine, FOUND_NOTHING);
	return 0;
}

/* For the operations that push a number, and take none. False for any other. */
static bool load(struct machine *machine, Dwarf_Op *operation, uint64_t *ret)
{
	struct live_frame *frame = machine->frame;
	Dwarf_Attribute room;
	Dwarf_Block block;
	switch (operation->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		*ret = operation->atom - DW_OP_lit0;
		return true;
	case DW_OP_const1u ... DW_OP_consts:
		*ret = operation->number;
		return true;
	case DW_OP_addr:
		*ret = operation->number + frame->scopes.bias;
		return true;
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		if (dwarf_getlocation_attr(machine->attribute, operation, &room) < 0 || dwarf_formaddr(&room, ret) < 0)
			return false;
		*ret += frame->scopes.bias;
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		*ret = read_register(machine, operation->atom - DW_OP_breg0) + operation->number;
		return true;
	case DW_OP_bregx:
		*ret = read_register(machine, operation->number) + operation->number2;
		return true;
	case DW_OP_reg0 ... DW_OP_reg31:
		*ret = read_register(machine, operation->atom - DW_OP_reg0);
		return machine->is_value = true;
	case DW_OP_regx:
		*ret = read_register(machine, operation->number);
		return machine->is_value = true;
	case DW_OP_implicit_value:
		if (dwarf_getlocation_implicit_value(machine->attribute, operation, &block) < 0)
			return false;
		memcpy(ret, block.data, MIN(block.length, sizeof(*ret)));
		return machine->is_value = true;
	case DW_OP_fbreg:
		*ret = run_inner(machine, frame, dwarf_attr(frame->scopes.items, DW_AT_frame_base, &room)) +
		       operation->number;
		return true;
	case DW_OP_call_frame_cfa: /* it is the caller's stack pointer */
		if (frame->caller)
			*ret = frame->caller->registers.values[frame->image->head->architecture->calls->stack_pointer];
		return frame->caller;
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
	case DW_OP_GNU_parameter_ref:
		*ret = read_entry_value(machine, operation);
		return true;
	case DW_OP_dup:
	case DW_OP_over:
	case DW_OP_pick:
		*ret = peek(machine, operation->atom == DW_OP_pick ? operation->number : operation->atom == DW_OP_over);
		return true;
	default:
		return false;
	}
}

static void step(struct machine *machine, Dwarf_Op *operation)
{
	uint64_t value = 0;
	if (load(machine, operation, &value)) {
		push(machine, value);
		return;
	}

	uint64_t top = pop(machine);
	switch (operation->atom) {
	case DW_OP_drop:
		return;
	case DW_OP_stack_value:
		machine->is_value = true;
		value = top;
		break;
	case DW_OP_swap:
		value = pop(machine);
		push(machine, top);
		break;
	case DW_OP_deref:
		value = read_memory(machine, top, machine->frame->image->head->word_bytes);
		break;
	case DW_OP_deref_size:
		value = read_memory(machine, top, operation->number);
		break;
	case DW_OP_plus_uconst:
		value = top + operation->number;
		break;
	case DW_OP_neg:
		value = -top;
		break;
	case DW_OP_not:
		value = ~top;
		break;
	case DW_OP_convert:
	case DW_OP_GNU_convert:
		value = convert(machine, operation, top);
		break;
	default:
		if (!compute(operation->atom, pop(machine), top, &value))
			give_up(machine, FOUND_NOTHING);
	}
	push(machine, value);
}

/* The index of the operation to which this one jumps, or count for the end. */
static size_t find_target(const Dwarf_Op *operations, size_t count, const Dwarf_Op *jump)
{
	size_t index = 0;
	while (index < count && operations[index].offset != jump->offset + 3 + (int16_t)jump->number)
		index++;
	return index;
}

/* A range of no length counts at a function's first instruction, as it does for gdb. Gives 1, 0 for none, or -1. */
static int find_expression(struct live_frame *frame, Dwarf_Attribute *attribute, Dwarf_Op **ret, size_t *ret_count)
{
	Dwarf_Addr code = registers_code(&frame->registers) - frame->scopes.bias, entry = 0, base, start, end;
	int found = dwarf_getlocation_addr(attribute, code, ret, ret_count, 1);
	if (found != 0 || dwarf_entrypc(frame->scopes.items, &entry) < 0 || entry != code)
		return found;
	for (ptrdiff_t next = 0; (next = dwarf_getlocations(attribute, next, &base, &start, &end, ret, ret_count)) > 0;)
		if (start == code && end == code)
			return 1;
	return 0;
}

static struct machine run(struct live_frame *frame, Dwarf_Attribute *attribute, unsigned nesting)
{
	struct machine machine = { .frame = frame, .attribute = attribute, .nesting = nesting };
	Dwarf_Op *operations;
	size_t count = 0;
	int found = find_expression(frame, attribute, &operations, &count);
	if (found < 0 || nesting == MAX_NESTING)
		give_up(&machine, FOUND_NOTHING);
	if (found == 0 || count == 0)
		give_up(&machine, FOUND_OPTIMIZED_OUT);

	for (size_t next = 0, steps = 0; next < count && machine.found == FOUND_VALUE; steps++) {
		Dwarf_Op *operation = &operations[next++];
		if (steps == MAX_STEPS)
			give_up(&machine, FOUND_NOTHING);
		if (operation->atom == DW_OP_skip || (operation->atom == DW_OP_bra && pop(&machine) != 0))
			next = find_target(operations, count, operation);
		else if (operation->atom != DW_OP_bra && operation->atom != DW_OP_GNU_uninit)
			step(&machine, operation);
	}
	return machine;
}

static enum found read_constant(Dwarf_Attribute *constant, uint64_t *ret)
{
	Dwarf_Block block;
	if (dwarf_formblock(constant, &block) == 0)
		memcpy(ret, block.data, MIN(block.length, sizeof(*ret)));
	else if (dwarf_formudata(constant, ret) < 0)
		return FOUND_NOTHING;
	return FOUND_VALUE;
}

enum found expression_read_variable(struct live_frame *frame, Dwarf_Die *variable, size_t bytes, uint64_t *ret)
{
	Dwarf_Attribute room;
	*ret = 0;
	if (dwarf_attr_integrate(variable, DW_AT_const_value, &room))
		return read_constant(&room, ret);
	if (!dwarf_attr_integrate(variable, DW_AT_location, &room))
		return FOUND_OPTIMIZED_OUT;

	struct machine machine = run(frame, &room, 0);
	*ret = pop(&machine);
	if (!machine.is_value)
		*ret = read_memory(&machine, *ret, bytes);
	return machine.found;
}
