/* Taking a DSN apart. */
#include "config/dsn.h"

#include "base/text.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"

bool dsn_parse(const char *text, struct dsn *ret)
{
	*ret = (struct dsn){ 0 };
	const char *key = text_after(text, "https://") ?: text_after(text, "http://");
	if (!key)
		return false;
	int key_length = strspn(key, PLAIN_CHARACTERS);
	const char *at = key + strspn(key, PLAIN_CHARACTERS ":");
	if (key_length == 0 || *at != '@')
		return false;

	AUTO_FREE char *place = text_copy(at + 1);
	while (text_ends_with(place, "/"))
		place[strlen(place) - 1] = '\0';
	char *slash = strrchr(place, '/');
	if (!slash || *place == '/' || place[strspn(place, PLAIN_CHARACTERS ":/[]%")])
		return false;

	*slash = '\0';
	ret->key = text_format("%.*s", key_length, key);
	ret->host = text_format("%.*s", (int)strcspn(place, "/"), place);
	ret->address = text_format("%.*s%s/api/%s/envelope/", (int)(key - text), text, place, slash + 1);
	return true;
}

void dsn_free(struct dsn *dsn)
{
	free(dsn->key);
	free(dsn->host);
	free(dsn->address);
}

char *dsn_without_key(const char *text)
{
	const char *start = strstr(text, "://"), *at = strrchr(text, '@');
	if (!start || !at || at < start)
		return text_copy(text);
	return text_format("%.*s://...%s", (int)(start - text), text, at);
}
