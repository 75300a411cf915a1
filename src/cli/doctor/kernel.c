/* doctor: the kernel's side. */
#include <sys/utsname.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/doctor/doctor.h"
#include "config/register.h"
#include "config/sysctl.h"
#include "handler/socket.h"
#include "process/memory.h"

#define OLDEST_KERNEL "5.10"

static void check_knobs(struct findings *findings)
{
	AUTO_FREE char *limit = sysctl_read("kernel.core_pipe_limit"), *dumpable = sysctl_read("fs.suid_dumpable");

	if (streq(limit, "0"))
		finding_add(findings, "core_pipe_limit", STATUS_OK, NULL,
		            "0: any number of crashes at once is captured.");
	else
		finding_add(findings, "core_pipe_limit", STATUS_PROBLEM, "corecatch register",
		            "%s: past that many crashes at once, the kernel drops cores without a word.", limit);

	if (streq(dumpable, "2"))
		finding_add(findings, "suid_dumpable", STATUS_OK, NULL,
		            "2: set-id processes are captured, for root alone.");
	else if (streq(dumpable, "1"))
		finding_add(findings, "suid_dumpable", STATUS_PROBLEM, "corecatch register",
		            "1: a set-id process's core can be read by the user who started it.");
	else
		finding_add(findings, "suid_dumpable", STATUS_PROBLEM, "corecatch register",
		            "%s: a daemon that dropped root, or a set-id program, never reaches a handler.", dumpable);
}

bool kernel_forbids_reading_memory(void)
{
	AUTO_FREE char *scope = sysctl_read("kernel.yama.ptrace_scope");
	return streq(scope, "3");
}

/* Whatever the kernel lacks gets a line, which says what happens instead. */
static void check_direct_capture(struct findings *findings, const char *release)
{
	AUTO_CLOSE int pagemap_fd = open_at(AT_FDCWD, "/proc/self/pagemap", O_RDONLY, 0);
	if (kernel_forbids_reading_memory() || pagemap_fd < 0) {
		finding_add(
			findings, "kernel", STATUS_NOTE, NULL,
			"Linux %s %s, so there is no direct capture and no early release. Cores come from the kernel's "
			"stream, which holds a process for longer.",
			release, pagemap_fd < 0 ? "has no pagemap" : "runs with kernel.yama.ptrace_scope=3");
		return;
	}

	finding_add(findings, "kernel", STATUS_OK, NULL, "Linux %s lets the handler read a process directly.", release);
	if (pagemap_scan_filter(pagemap_fd) == 0)
		finding_add(findings, "kernel", STATUS_NOTE, NULL,
		            "Without PAGEMAP_SCAN (Linux 6.7), a huge mapping that is hardly used takes longer to "
		            "capture.");
	if (!kernel_serves_protected_pages())
		finding_add(findings, "kernel", STATUS_NOTE, NULL,
		            "/proc does not serve memory without read permission, so a process that has over 1M of "
		            "data there is captured from the kernel's stream.");
	if (strverscmp(release, "5.16") < 0)
		finding_add(
			findings, "kernel", STATUS_NOTE, NULL,
			"Before Linux 5.16, /proc does not show whether an io_uring is idle, so a process that has one "
			"is held until its memory has been copied.");
	if (access("/proc/sys/vm/unprivileged_userfaultfd", F_OK) < 0)
		finding_add(findings, "kernel", STATUS_NOTE, NULL,
		            "Without userfaultfd there is no early release, so a process is held until its memory has "
		            "been copied.");
}

void doctor_kernel(struct findings *findings, const struct config *config)
{
	check_knobs(findings);

	struct utsname machine = { 0 };
	uname(&machine);
	if (strverscmp(machine.release, OLDEST_KERNEL) < 0)
		finding_add(findings, "kernel", STATUS_NOTE, "run corecatch selftest, or upgrade the kernel",
		            "Linux %s is older than " OLDEST_KERNEL ", the oldest on which corecatch is tested.",
		            machine.release);
	check_direct_capture(findings, machine.release);
	if (config->settings.intake == INTAKE_SOCKET && !kernel_has_coredump_socket())
		finding_add(findings, "intake", STATUS_NOTE, NULL,
		            "Intake=socket needs Linux 6.17 or later, so crashes go through the pipe.");
}
