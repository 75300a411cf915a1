/* Gives a stored core back, as the plain file. */
#pragma once

#include "contents/contents.h"

/* Into an empty regular file, with a hole for each page of zeros. */
int extract_to_file(const struct corefile *file, int fd, struct progress progress);
/* Every byte, in order, into a pipe or anything else. */
int extract_to_stream(const struct corefile *file, int fd, struct progress progress);
