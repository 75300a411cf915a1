/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/io.h"
#include "base/text.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define RUN(...)                                                   \
	int main(void)                                             \
	{                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
		return cmocka_run_group_tests(tests, NULL, NULL);  \
	}

/* Property tests draw from a fixed seed, so a failure comes again. */
static inline uint64_t draw(uint64_t *seed, uint64_t below)
{
	*seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (*seed >> 24) % below;
}

static inline void assert_contains(const char *text, const char *part)
{
	if (!strstr(text ?: "", part))
		fail_msg("\"%s\" lacks \"%s\"", text ?: "", part);
}

static inline void assert_text_is(char *text, const char *expected)
{
	assert_string_equal(text, expected);
	free(text);
}
