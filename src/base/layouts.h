/* The parts of the table of architectures that have code of their own. Only this folder includes it. */
#pragma once

#include "base/arch.h"

extern const struct signal_layout x86_64_signals, arm64_signals;
extern const struct call_layout x86_64_calls, i386_calls, arm64_calls;
extern const struct system_call_layout x86_64_system_calls, arm64_system_calls;
