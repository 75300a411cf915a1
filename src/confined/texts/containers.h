/* The name of a container, from the JSON files of Docker and Podman. */
#pragma once

#include "base/base.h"

/* Takes Docker's file of one container, or Podman's list of all. Gives the name, or else the image, or NULL. */
char *container_find_name(const char *text, const char *id);
