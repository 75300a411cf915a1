/*
 * Checks each link between a crash and a core: the kernel, the pattern, the store, and a process or a unit. Each check
 * adds diagnosis, with what to do about them. A prediction runs the handler's own decisions, so the two cannot drift
 * apart. Nothing here changes the machine; only selftest.h crashes a real child.
 */
#pragma once

#include "cli/doctor/diagnosis.h"
#include "config/config.h"

/* The pattern, and who set it. */
void doctor_pattern(struct diagnosis *diagnosis, const struct config *config);
/* The other sysctls, and what the kernel offers. */
void doctor_kernel(struct diagnosis *diagnosis, const struct config *config);
/* The config, the store and the daemon. */
void doctor_store(struct diagnosis *diagnosis, const struct config *config);
/* The setting for Sentry, if there is one. It sends the server an envelope without an event. */
void doctor_sentry(struct diagnosis *diagnosis, const struct config *config);
/* What would be kept of a living process. Gives that as an object, or NULL. */
json_t *doctor_process(struct diagnosis *diagnosis, const struct config *config, uint64_t pid);
/* The same for a unit, whether it runs or not. */
json_t *doctor_unit(struct diagnosis *diagnosis, const struct config *config, const char *unit);

/* Under Yama's strictest setting not even root may read another process's memory. */
bool kernel_forbids_reading_memory(void);
/* 1 or 0, or -errno where only root could tell. */
int daemon_is_running(const struct config *config);
