/* Copies of the pages that hold data although the process may not read them. */
#pragma once

#include "process/process.h"

/* Lists the pages that would be copied, and leaves the process alone. */
void protected_pages_list(struct process *process);
/* Lists and copies them. Call it while the process is held. A failure leaves the list empty. */
void protected_pages_copy(struct process *process);
