/* libiberty's demanglers. Its header declares basename() unless it is told that the C library does. */
#pragma once

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
