/* Exclude=shared, and the record's list of what a core lacks. */
#pragma once

#include "handler/facts.h"

/* The last part of gathering the facts. Afterwards they and the intake are those of the smaller core. */
void exclude_memory(struct facts *facts, struct intake *intake);
