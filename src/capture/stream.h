/* The methods that drain stdin. Each goes on from *position, and leaves there how far the file is right. */
#pragma once

#include "capture/input.h"
#include "elfcore/stacks.h"
#include "store/writer.h"

/* Lets the kernel run ahead. A small core then fits whole and its process is gone, so /proc comes first. */
void stream_enlarge(const struct input *input);

/* Until the end of stdin. A file's holes are passed over. */
int stream_copy(struct input *input, struct sink sink, uint64_t *position);
/* -EINVAL where splice() or sendfile() is refused; stream_copy() can go on from there. */
int stream_splice(struct input *input, struct writer *writer, uint64_t *position);
