/* The step between the plan and the transfer: lets the process go at once, if its core can be written afterwards. */
#pragma once

#include "crash/outcome.h"
#include "handler/facts.h"
#include "handler/release/early.h"

/*
 * Sets early->way. The caller has set early's intake, permit and store. After EARLY_COPIED it still has to close the
 * process's files, and to call let_go_after_copy(). has_stacks says that the stacks could be read.
 */
void let_go_early(struct early *early, const struct facts *facts, const struct plan *plan, bool has_stacks);
void let_go_after_copy(const struct early *early, const struct facts *facts);
/* Frees the memory that was kept, and adds to the transfer's result how the process was let go. */
struct transfer_result let_go_finish(struct early *early, struct transfer_result core);
