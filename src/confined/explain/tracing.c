/* Freeing what the tracer has found. */
#include "explain/tracing.h"

#include "base/text.h"
#include "boundary/protocol.h"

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
	free(tracing->kind);
	free(tracing->package);
	free(tracing->version);
	*tracing = (struct tracing){ 0 };
}
