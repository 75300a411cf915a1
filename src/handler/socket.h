/* The kernel's coredump socket, for Linux 6.17 and later: who has connected, and asking for the core. */
#pragma once

#include "base/base.h"

/* What the kernel tells of a crashed process. Anything that it no longer knows is UNKNOWN. */
struct crashed_peer {
	int pidfd;
	uint64_t pid, uid, gid, signal, dumpable;
};

/* -EPERM unless the peer is a process that has crashed. The caller closes the pidfd. */
int socket_identify_peer(int fd, struct crashed_peer *ret);
/* Afterwards the core can be read, and the process stays held until the socket is shut down or closed. */
int socket_ask_for_core(int fd);
/* Lets the process go without a core. */
void socket_refuse_core(int fd);
