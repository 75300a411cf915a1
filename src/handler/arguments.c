/* What the kernel passes to the handler through core_pattern. */
#include "handler/arguments.h"

#include "base/text.h"

/* An ID has four digits for the year. */
#define YEAR_10000 UINT64_C(253402300800)

struct arguments arguments_parse(char **words)
{
	struct arguments arguments = { 0 };
	const struct {
		const char *prefix;
		uint64_t *value;
	} keys[] = {
		{ "P=", &arguments.pid },        { "I=", &arguments.tid },      { "u=", &arguments.uid },
		{ "g=", &arguments.gid },        { "s=", &arguments.signal },   { "t=", &arguments.time },
		{ "c=", &arguments.core_limit }, { "d=", &arguments.dumpable }, { "F=", &arguments.pidfd },
	};

	FOREACH(key, keys)
		*key->value = UNKNOWN;
	for (char **word = words; *word; word++) {
		if (streq(*word, "--config") && word[1])
			arguments.config_path = *++word;
		else if (!is_empty(text_after(*word, "--config=")))
			arguments.config_path = text_after(*word, "--config=");
		else if (streq(*word, "--listen"))
			arguments.listen_path = word[1] ?: "";
		else if (text_after(*word, "--listen="))
			arguments.listen_path = text_after(*word, "--listen=");
		FOREACH(key, keys)
			text_to_number(text_after(*word, key->prefix) ?: "", key->value);
	}

	if (arguments.uid >= UINT32_MAX)
		arguments.uid = UNKNOWN;
	if (arguments.time >= YEAR_10000)
		arguments.time = UNKNOWN;
	return arguments;
}

struct settings arguments_apply(const struct arguments *arguments, struct settings settings)
{
	if (arguments->order) {
		settings.keep = arguments->order->keep;
		settings.core_limit = CORE_LIMIT_IGNORE;
		settings.release = RELEASE_HOLD;
	}
	return settings;
}
