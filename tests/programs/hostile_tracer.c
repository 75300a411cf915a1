/* The tracer, taken over as it starts on the core. Its answer's message says which escapes have worked. */
#include "escapes.h"
#include "tracer/examine.h"

static __attribute__((constructor)) void read_plan(void)
{
	plan_read();
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(examine) __wrap_examine, __real_examine;

int __wrap_examine(struct image *image, struct record *record, const char *error_report, struct findings *ret)
{
	int r = __real_examine(image, record, error_report, ret);
	ret->message = escapes_try(image->stacks_file.fd);
	return r;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
