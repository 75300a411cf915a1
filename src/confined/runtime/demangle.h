/* libiberty's demanglers. Its header declares basename() unless it is told that the C library does. */
#pragma once

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>) /* as on Debian, and unlike Fedora */
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif
