/*
 * The kernel starts the handler as root, with every capability. It goes through three phases.
 *
 * 1. Opening (identify.c and facts.c). It holds everything. It opens what needs CAP_SYS_ADMIN, which is the files under
 *    /proc/PID/map_files, and makes the checks for an early release. A thread with the rights of the crashed user, and
 *    no capability, reads the end of its stderr and a JVM's report. Another may attach to the process for a moment, to
 *    copy the pages that only a tracer can read (process/protected.c).
 *
 * 2. Copying, until the process is let go. It keeps:
 *      CAP_SYS_PTRACE     to read the process's memory by its PID, and only if it will do so
 *      CAP_LEASE          with that one, to end the leases of an early release
 *      CAP_SYS_RESOURCE   to enlarge pipes, and to shield memory from the OOM reaper
 *      CAP_DAC_OVERRIDE   to read the process's binaries and cgroups, whoever owns them
 *      CAP_KILL           to end its reader, which is another user's process
 *
 * 3. Storing (commit.c). The process is gone, and only the last two are left.
 *
 * The thread that keeps MaxHold and MaxStall drops every capability when it starts. The handler keeps UID 0 throughout,
 * to write the store, so the phases only limit what a mistake can do. What keeps a stranger's bytes from acting as root
 * is that the handler never interprets them: see boundary/protocol.h.
 */
#include "handler/privileges.h"

#include "base/log.h"
#include "base/rights.h"

static void keep_capabilities(uint64_t mask)
{
	int r = rights_keep_capabilities(mask);
	if (r < 0)
		log_failure(r, "Going on with all capabilities, which could not be dropped");
}

void privileges_enter_copying_phase(bool reads_process_memory)
{
	uint64_t mask = CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SYS_RESOURCE);
	if (reads_process_memory)
		mask |= CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_LEASE);
	keep_capabilities(mask);
}

void privileges_enter_storing_phase(void)
{
	keep_capabilities(CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_KILL));
}
