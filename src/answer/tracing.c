/* The tracer's answer, on its way from the tracer to the daemon. */
#include "answer/tracing.h"

#include "base/text.h"
#include "boundary/protocol.h"

#define MAX_NAME_BYTES 1000
#define MAX_VALUE_BYTES 200

void frame_free(struct stack_frame *frame)
{
	free(frame->module);
	free(frame->landmark);
	free(frame->function);
	free(frame->file);
}

void frames_free(struct frames *frames)
{
	FOREACH_N(frame, frames->items, frames->count)
		frame_free(frame);
	free(frames->items);
	*frames = (struct frames){ 0 };
}

void stack_free(struct stack *stack)
{
	free(stack->tids);
	frames_free(&stack->native);
	frames_free(&stack->script);
}

void tracing_free(struct tracing *tracing)
{
	FOREACH_N(stack, tracing->stacks, tracing->stack_count)
		stack_free(stack);
	free(tracing->stacks);
	FOREACH_N(variable, tracing->variables, tracing->variable_count) {
		free(variable->name);
		free(variable->value);
	}
	free(tracing->variables);
	free(tracing->remark);
	free(tracing->mapped_file);
	free(tracing->message);
	free(tracing->cause);
	free(tracing->package);
	free(tracing->version);
	*tracing = (struct tracing){ 0 };
}

/* A number is sent with all its 64 bits, and not at all if it is 0. */
static void put_number(json_t *object, const char *key, uint64_t number)
{
	if (number != 0)
		json_object_set_new(object, key, json_integer((json_int_t)number));
}

static uint64_t get_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void put_text(json_t *object, const char *key, const char *text, size_t max_bytes)
{
	if (is_empty(text))
		return;
	AUTO_FREE char *cut = must(strndup(text, max_bytes));
	object_set_text(object, key, cut);
}

static char *get_text(const json_t *object, const char *key, size_t max_bytes)
{
	AUTO_FREE char *text = text_unescape(object_text(object, key));
	if (!*text)
		return NULL;
	return must(strndup(text, max_bytes));
}

static json_t *frames_to_json(const struct frames *frames)
{
	json_t *array = must(json_array());
	FOREACH_N(frame, frames->items, frames->count) {
		json_t *object = must(json_object());
		put_number(object, "address", frame->address);
		put_text(object, "module", frame->module, MAX_NAME_BYTES);
		put_number(object, "module_offset", frame->module_offset);
		put_text(object, "landmark", frame->landmark, MAX_NAME_BYTES);
		put_text(object, "function", frame->function, MAX_NAME_BYTES);
		put_text(object, "file", frame->file, MAX_NAME_BYTES);
		put_number(object, "line", frame->line);
		put_number(object, "found_by", frame->found_by);
		put_number(object, "is_inlined", frame->is_inlined);
		put_number(object, "is_interrupted", frame->is_interrupted);
		put_number(object, "is_origin", frame->is_origin);
		put_number(object, "only_reports", frame->only_reports);
		put_number(object, "cycle_frames", frame->cycle_frames);
		put_number(object, "cycle_count", frame->cycle_count);
		put_number(object, "omitted", frame->omitted);
		json_array_append_new(array, object);
	}
	return array;
}

static struct frames frames_from_json(const json_t *array)
{
	struct frames frames = { 0 };
	for (size_t i = 0; i < MIN(json_array_size(array), STACK_MAX_FRAMES); i++) {
		const json_t *object = json_array_get(array, i);
		*APPEND(frames.items, frames.count) = (struct stack_frame){
			.address = get_number(object, "address"),
			.module = get_text(object, "module", MAX_NAME_BYTES),
			.module_offset = get_number(object, "module_offset"),
			.landmark = get_text(object, "landmark", MAX_NAME_BYTES),
			.function = get_text(object, "function", MAX_NAME_BYTES),
			.file = get_text(object, "file", MAX_NAME_BYTES),
			.line = get_number(object, "line"),
			.found_by = MIN(get_number(object, "found_by"), (uint64_t)FOUND_BY_SCANNING),
			.is_inlined = get_number(object, "is_inlined"),
			.is_interrupted = get_number(object, "is_interrupted"),
			.is_origin = get_number(object, "is_origin"),
			.only_reports = get_number(object, "only_reports"),
			.cycle_frames = MIN(get_number(object, "cycle_frames"), i + 1),
			.cycle_count = get_number(object, "cycle_count"),
			.omitted = get_number(object, "omitted"),
		};
	}
	return frames;
}

static json_t *stack_to_json(const struct stack *stack)
{
	json_t *tids = must(json_array());
	FOREACH_N(tid, stack->tids, stack->thread_count)
		json_array_append_new(tids, json_integer(*tid));
	json_t *object = must(json_pack("{s:o, s:o, s:o}", "tids", tids, "native", frames_to_json(&stack->native),
	                                "script", frames_to_json(&stack->script)));
	put_number(object, "ends_early", stack->ends_early);
	put_number(object, "language", stack->language);
	return object;
}

static struct stack stack_from_json(const json_t *object)
{
	struct stack stack = {
		.native = frames_from_json(json_object_get(object, "native")),
		.ends_early = get_number(object, "ends_early"),
		.language = MIN(get_number(object, "language"), (uint64_t)LANGUAGE_DOTNET),
		.script = frames_from_json(json_object_get(object, "script")),
	};
	const json_t *tids = json_object_get(object, "tids");
	for (size_t i = 0; i < MIN(json_array_size(tids), STACKS_MAX_THREADS); i++)
		*APPEND(stack.tids, stack.thread_count) = json_integer_value(json_array_get(tids, i));
	return stack;
}

static json_t *variables_to_json(const struct tracing *tracing)
{
	json_t *array = must(json_array());
	FOREACH_N(variable, tracing->variables, tracing->variable_count) {
		json_t *object = must(json_object());
		put_number(object, "frame", variable->frame);
		put_text(object, "name", variable->name, MAX_VALUE_BYTES);
		put_text(object, "value", variable->value, MAX_VALUE_BYTES);
		json_array_append_new(array, object);
	}
	return array;
}

/* Each belongs to a frame that is there. */
static void take_variables(struct tracing *tracing, const json_t *array)
{
	for (size_t i = 0; i < MIN(json_array_size(array), TRACING_MAX_VALUES) && tracing->stack_count > 0; i++) {
		const json_t *object = json_array_get(array, i);
		if (get_number(object, "frame") < tracing->stacks->native.count)
			*APPEND(tracing->variables, tracing->variable_count) = (struct variable){
				.frame = get_number(object, "frame"),
				.name = get_text(object, "name", MAX_VALUE_BYTES),
				.value = get_text(object, "value", MAX_VALUE_BYTES),
			};
	}
}

json_t *tracing_to_json(const struct tracing *tracing)
{
	json_t *stacks = must(json_array()), *object = must(json_pack("{s:o}", "stacks", stacks));
	FOREACH_N(stack, tracing->stacks, tracing->stack_count)
		json_array_append_new(stacks, stack_to_json(stack));
	put_number(object, "hidden_threads", tracing->hidden_threads);
	put_text(object, "remark", tracing->remark, MAX_NAME_BYTES);
	json_object_set_new(object, "variables", variables_to_json(tracing));

	put_number(object, "signal", tracing->caught.number);
	put_number(object, "signal_code", tracing->caught.code);
	put_number(object, "fault_address", tracing->caught.fault_address);
	put_number(object, "sender_pid", tracing->caught.sender_pid);
	put_number(object, "sender_uid", tracing->caught.sender_uid);
	put_number(object, "was_raised_again", tracing->was_raised_again);
	put_number(object, "is_fault", tracing->is_fault);
	put_number(object, "is_overflow", tracing->is_overflow);
	put_number(object, "is_wild_jump", tracing->is_wild_jump);
	put_number(object, "instruction", tracing->instruction);
	put_text(object, "mapped_file", tracing->mapped_file, MAX_NAME_BYTES);
	put_number(object, "mapped_offset", tracing->mapped_offset);

	put_text(object, "message", tracing->message, MESSAGE_MAX_BYTES);
	put_text(object, "cause", tracing->cause, MAX_NAME_BYTES);
	put_text(object, "package", tracing->package, MAX_NAME_BYTES);
	put_text(object, "version", tracing->version, MAX_NAME_BYTES);
	return object;
}

/* A record cannot hold a larger one. */
static uint64_t get_id(const json_t *object, const char *key)
{
	uint64_t number = get_number(object, key);
	if (number > UINT32_MAX)
		return UNKNOWN;
	return number;
}

void tracing_from_json(struct tracing *ret, const json_t *object)
{
	*ret = (struct tracing){
		.hidden_threads = get_number(object, "hidden_threads"),
		.remark = get_text(object, "remark", MAX_NAME_BYTES),
		.caught = {
			.number = get_id(object, "signal") ?: UNKNOWN,
			.code = (int64_t)get_number(object, "signal_code"),
			.fault_address = get_number(object, "fault_address"),
			.sender_pid = get_id(object, "sender_pid") ?: UNKNOWN,
			.sender_uid = get_id(object, "sender_uid"),
		},
		.was_raised_again = get_number(object, "was_raised_again"),
		.is_fault = get_number(object, "is_fault"),
		.is_overflow = get_number(object, "is_overflow"),
		.is_wild_jump = get_number(object, "is_wild_jump"),
		.instruction = MIN(get_number(object, "instruction"), (uint64_t)INSTRUCTION_OTHER),
		.mapped_file = get_text(object, "mapped_file", MAX_NAME_BYTES),
		.mapped_offset = get_number(object, "mapped_offset"),
		.message = get_text(object, "message", MESSAGE_MAX_BYTES),
		.cause = get_text(object, "cause", MAX_NAME_BYTES),
		.package = get_text(object, "package", MAX_NAME_BYTES),
		.version = get_text(object, "version", MAX_NAME_BYTES),
	};
	const json_t *stacks = json_object_get(object, "stacks");
	for (size_t i = 0; i < MIN(json_array_size(stacks), TRACING_MAX_STACKS); i++)
		*APPEND(ret->stacks, ret->stack_count) = stack_from_json(json_array_get(stacks, i));
	take_variables(ret, json_object_get(object, "variables"));
}
