/* The structures are those of linux/coredump.h and linux/pidfd.h, which Debian 12's headers lack. */
#include "handler/socket.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/io.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

/* What follows these members has moved between Linux 7.0 and 7.1, so it is not asked for. */
struct process_info {
	uint64_t mask, cgroup_id;
	uint32_t tid, pid, parent, real_uid, real_gid, other_ids[6];
	int32_t exit_code;
	uint32_t dump_mask, dump_signal;
};
#define GET_PROCESS_INFO _IOWR(0xff, 11, struct process_info)

enum {
	INFO_CREDENTIALS = 1 << 1,
	INFO_EXIT = 1 << 3,
	INFO_DUMP = 1 << 4,
	INFO_DUMP_SIGNAL = 1 << 6
};
enum {
	DUMP_HAS_CRASHED = 1 << 0,
	DUMP_IS_USERS = 1 << 2
};

/* The kernel's request and our answer have the same shape. */
struct handshake {
	uint32_t bytes, largest_answer_bytes;
	uint64_t mask;
};
enum {
	ANSWER_SEND_CORE = 1,
	ANSWER_REJECT = 4,
	ANSWER_WAIT = 8
};

int socket_identify_peer(int fd, struct crashed_peer *ret)
{
	struct ucred credentials;
	AUTO_CLOSE int pidfd = -1;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){ sizeof(credentials) }) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){ sizeof(pidfd) }) < 0)
		return last_error();

	/* With INFO_EXIT it also answers for a process that was killed while it waited. */
	struct process_info info = { .mask = INFO_EXIT | INFO_DUMP };
	if (ioctl(pidfd, GET_PROCESS_INFO, &info) < 0)
		return last_error();
	if (!(info.mask & INFO_DUMP) || !(info.dump_mask & DUMP_HAS_CRASHED))
		return -EPERM;

	*ret = (struct crashed_peer){
		.pidfd = TAKE(pidfd, -1),
		.pid = credentials.pid,
		.uid = UNKNOWN,
		.gid = UNKNOWN,
		.signal = UNKNOWN,
		.dumpable = 2,
	};
	if (info.mask & INFO_CREDENTIALS) {
		ret->uid = info.real_uid;
		ret->gid = info.real_gid;
	}
	/* Before Linux 6.19 it has to come from /proc, or from the core's notes. */
	if (info.mask & INFO_DUMP_SIGNAL)
		ret->signal = info.dump_signal;
	if (info.dump_mask & DUMP_IS_USERS)
		ret->dumpable = 1;
	return 0;
}

static int receive(int fd, void *buffer, size_t length)
{
	ssize_t n = TEMP_FAILURE_RETRY(recv(fd, buffer, length, MSG_WAITALL));
	if (n < 0)
		return last_error();
	if ((size_t)n < length)
		return -ECONNRESET;
	return 0;
}

static int answer_request(int fd, uint64_t mask)
{
	struct handshake request, answer = { .bytes = sizeof(answer), .mask = mask };
	int r = receive(fd, &request, sizeof(request));
	/* A later kernel's request may be longer. */
	for (size_t left = sub_or_zero(request.bytes, sizeof(request)); r >= 0 && left > 0; left--)
		r = receive(fd, &(char){ 0 }, 1);
	if (r < 0)
		return r;
	if (send(fd, &answer, sizeof(answer), MSG_NOSIGNAL) < 0)
		return last_error();

	uint32_t mark = 0;
	r = receive(fd, &mark, sizeof(mark));
	if (r >= 0 && mark != 0)
		return -EPROTO;
	return r;
}

int socket_ask_for_core(int fd)
{
	return answer_request(fd, ANSWER_SEND_CORE | ANSWER_WAIT);
}

void socket_refuse_core(int fd)
{
	answer_request(fd, ANSWER_REJECT);
}
