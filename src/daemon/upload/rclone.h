/* Running rclone. Credentials stay in its own config file. */
#pragma once

#include "config/settings.h"

/* words ends with NULL. fds are its stdin, stdout and stderr, or -1. Gives the PID or -errno. */
pid_t rclone_start(const struct settings *settings, const char *const *words, const int fds[3]);
/* Overwrites in what rclone printed all that looks like a credential. False if the config file cannot be read. */
bool rclone_hide_secrets(const struct settings *settings, char *output);
/* The address of a path below UploadTo. */
char *rclone_address(const struct settings *settings, const char *path);
