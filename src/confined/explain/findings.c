/* Freeing what the tracer has found. */
#include "explain/findings.h"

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

void findings_free(struct findings *findings)
{
	FOREACH_N(stack, findings->stacks, findings->stack_count)
		stack_free(stack);
	free(findings->stacks);
	FOREACH_N(variable, findings->variables, findings->variable_count) {
		free(variable->name);
		free(variable->value);
	}
	free(findings->variables);
	free(findings->remark);
	free(findings->mapped_file);
	free(findings->message);
	free(findings->cause);
	free(findings->kind);
	free(findings->hang);
	free(findings->package);
	free(findings->version);
	*findings = (struct findings){ 0 };
}
