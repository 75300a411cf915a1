#include "texts/logs.h"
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

TEST(an_excerpt_keeps_the_start_of_each_long_report)
{
	AUTO_FREE char *log = text_copy("old\nthread 'main' panicked at a.rs:1:1:\nfirst\n");
	for (int i = 0; i < 400; i++)
		text_append(&log, "%s\n", i == 200 ? "thread 'main' panicked at a.rs:2:2:\nsecond" : "a frame");
	text_append(&log, "last\n");

	AUTO_FREE char *excerpt = log_excerpt(log, 600);
	assert_true(strlen(excerpt) <= 600 && text_after(excerpt, "thread 'main' panicked at a.rs:1:1:\nfirst\n"));
	assert_non_null(strstr(excerpt, "[...]\nthread 'main' panicked at a.rs:2:2:\nsecond\n"));
	assert_true(text_ends_with(excerpt, "a frame\nlast\n"));
	assert_text_is(log_excerpt(log, strlen(log)), log);
	assert_text_is(log_excerpt("one\ntwo\nthree\n", 10), "two\nthree\n");
}

RUN(cmocka_unit_test(an_excerpt_keeps_the_start_of_each_long_report), cmocka_unit_test(a_wrapper_ends_with_its_program),
    cmocka_unit_test(a_script_that_may_go_on_is_no_wrapper))
