/*
 * The kernel starts the handler as root, with every capability. It goes through three phases.
 *
 * 1. Opening (identify.c). It holds everything, and reads nothing of the core. It opens what needs CAP_SYS_ADMIN, which
 *    is the files under /proc/PID/map_files, and makes the checks for an early release. It opens the store,
 *    and reads the path that was executed from the process's memory. A thread with the rights of the crashed user,
 *    and no capability, reads the end of its stderr and a JVM's report. Another may attach to the process for a moment,
 *    to copy the pages that only a tracer can read (process/protected.c).
 *
 * 2. Reading, from the first byte of the core until the process is let go. It now parses what an untrusted process
 *    wrote. A seccomp filter forbids running programs, the network, and writing to or signalling other processes.
 *    It keeps:
 *      CAP_SYS_PTRACE     to read the process's memory by its PID, and only if it will do so
 *      CAP_LEASE          with that one, to end the leases of an early release
 *      CAP_SYS_RESOURCE   to enlarge pipes, and to shield memory from the OOM reaper
 *      CAP_DAC_OVERRIDE   to read the process's binaries and cgroups, whoever owns them
 *
 * 3. Storing (commit.c). The process is gone. Only CAP_DAC_OVERRIDE is left, for the binaries.
 *
 * The thread that keeps MaxHold and MaxStall drops every capability when it starts. The handler keeps UID 0 throughout,
 * to write the store. A phase that cannot be entered is logged, and costs no core.
 */
#include "capture/privileges.h"

#include "base/log.h"
#include "base/sandbox.h"

static void keep_capabilities(uint64_t mask)
{
	int r = sandbox_keep_capabilities(mask);
	if (r < 0)
		log_failure(r, "Going on with all capabilities, which could not be dropped");
}

void privileges_enter_reading_phase(bool reads_process_memory)
{
	uint64_t mask = CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_SYS_RESOURCE);
	if (reads_process_memory)
		mask |= CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_LEASE);
	keep_capabilities(mask);

	int r = sandbox_filter_calls(SANDBOX_ALLOW_WRITING | SANDBOX_ALLOW_PEEKING);
	if (r < 0)
		log_failure(r, "Going on without seccomp");
}

void privileges_enter_storing_phase(void)
{
	keep_capabilities(CAPABILITY(CAP_DAC_OVERRIDE));
}
