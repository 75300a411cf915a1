/* Sends a crash's bundle through rclone, and reads it back. */
#pragma once

#include "store/records.h"

/* UploadTo/HOST/DATE/ID.tar.zst */
char *upload_address(const struct record *record, const struct settings *settings);
/* NULL once the remote copy is known to be right; else what went wrong, fit for the record. */
char *upload_run(const struct record *record, const struct settings *settings, const char *config_path);
