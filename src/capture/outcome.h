/* Puts into words how a capture went. */
#pragma once

#include "capture/capture.h"

/* Sets the record's outcome and reason, once it names the files that were kept. verdict is the core writer's. */
void outcome_settle(struct capture *capture, enum verdict verdict);
