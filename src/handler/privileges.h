/* The handler gives up its privileges in phases. privileges.c says what each phase holds, and why. */
#pragma once

#include "base/base.h"

void privileges_enter_copying_phase(bool reads_process_memory);
void privileges_enter_storing_phase(void);
