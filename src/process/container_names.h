/* A container that was given no name gets one such as "eager_turing", and another at its next start. */
#pragma once

#include "base/base.h"

bool container_name_is_made_up(const char *name);
