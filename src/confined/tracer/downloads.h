/* The folder into which one tracer downloads from debuginfod. These run as the tracer's user, never as root. */
#pragma once

/* Makes one, which stays locked until the process ends. NULL with errno on a failure. */
char *downloads_make_folder(void);
/* Removes those of tracers that have ended. */
void downloads_remove_abandoned(void);
