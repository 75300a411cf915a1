#include "texts/script.h"
#include "unit.h"

static bool ends_with_server(const char *script)
{
	AUTO(text_list_free) struct text_list names = { 0 };
	text_list_add(&names, "server");
	return script_ends_with(script, &names);
}

TEST(a_wrapper_ends_with_its_program)
{
	static const char *const scripts[] = {
		"server",
		"#!/bin/sh\n# starts the server\nset -e\ncd /srv && ./server --port 1 >>log 2>&1\n\n# done\n",
		"export A=\"$(hostname)\"\nB=1 nice -n 5 env C=2 \"$HOME/bin/server\"\n",
		"server \\\n\t--name 'a; b' &>log\nexit $?\n",
		"if [ -f x ]; then\n\trm x\nfi\n\"$@\"\n",
		"mkdir -p /run/server\r\n$PROGRAM $OPTIONS\r\n",
	};
	FOREACH(script, scripts)
		if (!ends_with_server(*script))
			fail_msg("not taken for a wrapper: %s", *script);
}

TEST(a_script_that_may_go_on_is_no_wrapper)
{
	static const char *const scripts[] = {
		"",
		"server; cp new server",
		"server || umount /mnt",
		"server | tee log",
		"server --check\nserver",
		"$FIRST\nserver",
		"trap 'umount /mnt' EXIT\nserver",
		"while true; do server; done",
		"if true; then server; fi; sync",
		"eval \"$COMMAND\"; server",
		"V=$(server --version)\n\"$@\"",
		"V=\"$(server --version)\"\n\"$@\"",
		"start() { server; }\nstart\nsync",
		"server &\nwait",
		"other # server",
		"echo 'unended; server",
	};
	FOREACH(script, scripts)
		if (ends_with_server(*script))
			fail_msg("taken for a wrapper: %s", *script);
}

RUN(cmocka_unit_test(a_wrapper_ends_with_its_program), cmocka_unit_test(a_script_that_may_go_on_is_no_wrapper))
