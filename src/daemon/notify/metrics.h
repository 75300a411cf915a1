/* The metrics, in Prometheus's text format. */
#pragma once

#include "store/retention/inventory.h"

int metrics_render(const struct store *store, const struct config *config, bool registered, char **ret);
/* Replaces MetricsFile, or corecatch.prom in the store. */
int metrics_write_file(const struct inventory *inventory, bool registered);
