/*
 * Takes the kernel's core_pattern, and gives it back. The earlier values are saved under /run first, so unregistering
 * restores them, and so does a reboot. verify.h proves with a real crash that the handler is reached. If it is not, the
 * pattern goes back, since the earlier handler is better than none. These functions log their failures.
 */
#pragma once

#include "base/base.h"

/* The kernel's settings, and the files that set them at boot. Names are written as "kernel.core_pattern". */
#define PATTERN_SYSCTL "kernel.core_pattern"

/* "" if it cannot be read. */
char *sysctl_read(const char *name) __attribute__((returns_nonnull));
/* It logs a failure. */
int sysctl_write(const char *name, const char *value);

struct configured_pattern {
	char *file, *pattern; /* NULL if there is none */
};
/* The last line to be applied that sets core_pattern: to this value, or with NULL to any. */
struct configured_pattern sysctl_find_pattern(const char *wanted);
void configured_pattern_free(struct configured_pattern *found);

#define RUN_FOLDER "/run/corecatch"
#define SOCKET_PATH RUN_FOLDER "/socket"
#define SYSCTL_DROP_IN "/run/sysctl.d/zz-corecatch.conf"

struct registration {
	const char *handler_path;
	const char *config_path; /* NULL for the default */
	bool wants_socket;       /* the pipe stands in wherever the socket cannot be had */
	bool gives_back;         /* an earlier registration too, if the handler cannot be run */
};

int pattern_register(struct registration registration);
int pattern_unregister(void);
/* Unregisters because crashes do not arrive, and keeps the reason for pattern_failure(). */
void pattern_give_back(const char *why);
/* Why the last registration failed or was given back; or NULL. */
char *pattern_failure(void);

/* Each changes between our pipe and our socket, and leaves any other pattern alone. */
int pattern_enter_socket(void);
int pattern_leave_socket(void);

bool pattern_is_ours(const char *pattern);
bool pattern_is_our_socket(const char *pattern);
bool pattern_is_registered(void);
/* Whether "register" has run, and "unregister" has not, since the boot. */
bool pattern_was_registered(void);

bool kernel_has_coredump_socket(void);
/* A socket that only root may connect to, in place of any that is at the path. */
int socket_listen(const char *path);
/* 0 if something listens at the path, however slowly. It connects, which a listener passes over. */
int socket_probe(const char *path);
