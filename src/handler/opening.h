/* Shows the reader the start of a core, as it comes from the intake. */
#pragma once

#include "boundary/core.h"
#include "handler/intake/intake.h"

/* If the facts of a stream say that it has all its notes, they are among the bytes that the intake has kept. */
int opening_read(struct reader *reader, struct intake *intake, struct core_facts *ret);
