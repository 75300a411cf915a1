/* The metrics, in Prometheus's text format. */
#pragma once

#include "config/config.h"
#include "store/records.h"

int metrics_render(const struct store *store, const struct config *config, bool registered, char **ret);
/* Replaces MetricsFile, or corecatch.prom in the store. */
int metrics_write_file(const struct store *store, const struct config *config, bool registered);
