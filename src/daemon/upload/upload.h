/*
 * Sends a crash's bundle and then its record through rclone, and reads them back. rclone has the remote's keys and
 * speaks its protocol, so corecatch has no network code. step_deliver.c counts what has been sent of each bug, for
 * UploadRepeats.
 */
#pragma once

#include "store/records.h"

#define BUNDLE_SUFFIX ".tar.zst"
#define RECORD_SUFFIX ".json"

/* UploadTo/HOST/DATE/ID, and then the suffix of the bundle, or of the record if that goes alone. */
char *upload_address(const struct record *record, const struct settings *settings, bool record_only);
/* NULL once the remote copies are known to be right; else what went wrong, fit for the record. */
char *upload_run(const struct record *record, const struct settings *settings, const char *config_path,
                 bool record_only);
