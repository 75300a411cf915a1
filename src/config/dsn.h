/* A Sentry DSN: SCHEME://KEY[:SECRET]@HOST[/PATH]/PROJECT. */
#pragma once

#include "base/base.h"

struct dsn {
	char *key, *host;
	char *address; /* to which envelopes are posted */
};

/* False if the text is none. */
bool dsn_parse(const char *text, struct dsn *ret);
void dsn_free(struct dsn *dsn);
/* With "..." for all between the scheme and the host. It takes any text. */
char *dsn_without_key(const char *text);
