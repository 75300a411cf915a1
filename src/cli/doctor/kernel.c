/* doctor: the kernel's side. */
#include <sys/utsname.h>

#include "base/io.h"
#include "base/text.h"
#include "build.h"
#include "cli/doctor/doctor.h"
#include "config/register.h"
#include "handler/socket.h"
#include "process/memory.h"

#define OLDEST_KERNEL "5.10"

static void check_knobs(struct diagnosis *diagnosis)
{
	AUTO_FREE char *limit = sysctl_read("kernel.core_pipe_limit"), *dumpable = sysctl_read("fs.suid_dumpable");

	if (streq(limit, "0"))
		finding_add(diagnosis, "core_pipe_limit", STATUS_OK, NULL,
		            "0: any number of crashes at once is captured.");
	else
		finding_add(diagnosis, "core_pipe_limit", STATUS_PROBLEM, "corecatch register",
		            "%s: past that many crashes at once, the kernel drops cores without a word.", limit);

	if (streq(dumpable, "2"))
		finding_add(diagnosis, "suid_dumpable", STATUS_OK, NULL,
		            "2: set-id processes are captured, for root alone.");
	else if (streq(dumpable, "1"))
		finding_add(diagnosis, "suid_dumpable", STATUS_PROBLEM, "corecatch register",
		            "1: a set-id process's core can be read by the user who started it.");
	else
		finding_add(diagnosis, "suid_dumpable", STATUS_PROBLEM, "corecatch register",
		            "%s: a daemon that dropped root, or a set-id program, never reaches a handler.", dumpable);
}

bool kernel_forbids_reading_memory(void)
{
	AUTO_FREE char *scope = sysctl_read("kernel.yama.ptrace_scope");
	return streq(scope, "3");
}

/* Whatever the kernel lacks gets a line, which says what happens instead. */
static void check_direct_capture(struct diagnosis *diagnosis, const char *release)
{
	AUTO_CLOSE int pagemap_fd = open_at(AT_FDCWD, "/proc/self/pagemap", O_RDONLY, 0);
	if (kernel_forbids_reading_memory() || pagemap_fd < 0) {
		finding_add(
			diagnosis, "kernel", STATUS_NOTE, NULL,
			"Linux %s %s, so there is no direct capture and no early release. Cores come from the kernel's "
			"stream, which holds a process for longer.",
			release, pagemap_fd < 0 ? "has no pagemap" : "runs with kernel.yama.ptrace_scope=3");
		return;
	}

	finding_add(diagnosis, "kernel", STATUS_OK, NULL, "Linux %s lets the handler read a process directly.",
	            release);
	if (pagemap_scan_filter(pagemap_fd) == 0)
		finding_add(diagnosis, "kernel", STATUS_NOTE, NULL,
		            "Without PAGEMAP_SCAN (Linux 6.7), a huge mapping that is hardly used takes longer to "
		            "capture.");
	if (!kernel_serves_protected_pages())
		finding_add(diagnosis, "kernel", STATUS_NOTE, NULL,
		            "/proc does not serve memory without read permission, so a process that has over 1M of "
		            "data there is captured from the kernel's stream.");
	if (strverscmp(release, "5.16") < 0)
		finding_add(
			diagnosis, "kernel", STATUS_NOTE, NULL,
			"Before Linux 5.16, /proc does not show whether an io_uring is idle, so a process that has one "
			"is held until its memory has been copied.");
	if (access("/proc/sys/vm/unprivileged_userfaultfd", F_OK) < 0)
		finding_add(diagnosis, "kernel", STATUS_NOTE, NULL,
		            "Without userfaultfd there is no early release, so a process is held until its memory has "
		            "been copied.");
}

void doctor_kernel(struct diagnosis *diagnosis, const struct config *config)
{
	check_knobs(diagnosis);

	struct utsname machine = { 0 };
	uname(&machine);
	if (strverscmp(machine.release, OLDEST_KERNEL) < 0)
		finding_add(diagnosis, "kernel", STATUS_NOTE, "run corecatch selftest, or upgrade the kernel",
		            "Linux %s is older than " OLDEST_KERNEL ", the oldest on which corecatch is tested.",
		            machine.release);
	check_direct_capture(diagnosis, machine.release);
	if (config->settings.intake == INTAKE_SOCKET && !kernel_has_coredump_socket())
		finding_add(diagnosis, "intake", STATUS_NOTE, NULL,
		            "Intake=socket needs Linux 6.17 or later, so crashes go through the pipe.");
}

/* doctor: where core_pattern leads, who set it, and whether it will last. */

#define START_FOR_GOOD "systemctl enable corecatch; systemctl restart corecatch"

/*
 * A handler, the unit that writes its pattern without a sysctl.d file if there is one, and how to stop that for
 * good.
 */
static const struct rival {
	const char *mark, *name, *unit, *verb;
} rivals[] = {
	{ .mark = "apport", .name = "apport", .unit = "apport.service", .verb = "disable" },
	{ .mark = "abrt", .name = "ABRT", .unit = "abrt-ccpp.service", .verb = "disable" },
	/* A distribution may start this one from /usr, where "disable" changes nothing. */
	{ .mark = "@/run/systemd", .name = "systemd-coredump", .unit = "systemd-coredumpd.service", .verb = "mask" },
	{ .mark = "systemd-coredump", .name = "systemd-coredump" },
	{ .mark = "corekeeper", .name = "corekeeper" },
};

static bool has_systemd(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

static const char *register_command(void)
{
	if (has_systemd())
		return START_FOR_GOOD;
	return "corecatch register --verify";
}

static struct rival find_owner(const char *pattern)
{
	if (*pattern != '|' && *pattern != '@')
		return (struct rival){ .name = "a plain file" };
	FOREACH(rival, rivals)
		if (strstr(pattern, rival->mark))
			return *rival;
	return (struct rival){ .name = "another handler" };
}

static void check_foreign_pattern(struct diagnosis *diagnosis, const char *pattern)
{
	struct rival owner = find_owner(pattern);
	AUTO_FREE char *failure = pattern_failure(), *fix = NULL;
	if (failure) {
		fix = text_format("mend that, and then: %s", register_command());
		finding_add(diagnosis, "core_pattern", STATUS_PROBLEM, fix,
		            "Crashes go to %s, because they did not reach corecatch, which gave the pattern back. %s",
		            owner.name, failure);
		return;
	}

	AUTO(configured_pattern_free) struct configured_pattern configured = sysctl_find_pattern(pattern);
	const char *file = configured.file;
	if (owner.unit)
		text_append(&fix, "systemctl %s --now %s; ", owner.verb, owner.unit);
	if (file && (streq(file, "/etc/sysctl.conf") || strcmp(path_basename(file), path_basename(SYSCTL_DROP_IN)) > 0))
		text_append(&fix, "remove the line from %s; ", file);
	text_append(&fix, "%s", register_command());

	AUTO_FREE char *origin = text_copy("which no sysctl.d file sets");
	if (file || owner.unit)
		text_set(&origin, "set by %s", owner.unit ?: file);
	else if (streq(pattern, "core"))
		text_set(&origin, "the kernel's default");
	finding_add(diagnosis, "core_pattern", STATUS_PROBLEM, fix,
	            "Crashes go to %s, not to corecatch: the pattern is \"%s\", %s.", owner.name, pattern, origin);
}

static void check_socket(struct diagnosis *diagnosis)
{
	/* Only root may connect. */
	int r = socket_probe(SOCKET_PATH);
	if (r < 0 && r != -EACCES)
		finding_add(diagnosis, "core_pattern", STATUS_PROBLEM, register_command(),
		            "Nothing listens at " SOCKET_PATH " (%s), so every core is lost.", strerror(-r));
	else
		finding_add(diagnosis, "core_pattern", STATUS_OK, NULL,
		            "Crashes go to the listener at " SOCKET_PATH ".");
}

static void check_pipe(struct diagnosis *diagnosis, const char *pattern, const struct config *config)
{
	AUTO_FREE char *handler = must(strndup(pattern + 1, strcspn(pattern + 1, " ")));
	if (access(handler, X_OK) < 0)
		finding_add(diagnosis, "core_pattern", STATUS_PROBLEM,
		            "install corecatch again, then: corecatch register",
		            "The handler %s cannot be run (%m), so every core is lost.", handler);
	else
		finding_add(diagnosis, "core_pattern", STATUS_OK, NULL, "Crashes go to %s.", handler);

	const char *option = CONFIG_PATH;
	if (strstr(pattern, " --config="))
		option = strstr(pattern, " --config=") + strlen(" --config=");
	AUTO_FREE char *used = must(strndup(option, strcspn(option, " ")));
	AUTO_FREE char *ours = absolute_path(config->path);
	AUTO_FREE char *used_text = NULL, *our_text = NULL;
	read_text_at(AT_FDCWD, used, CONFIG_MAX_FILE_BYTES, &used_text);
	read_text_at(AT_FDCWD, ours, CONFIG_MAX_FILE_BYTES, &our_text);
	/* The DaemonSet's handler reads a copy. */
	if (!streq(used, ours) && (!used_text || !streq(used_text, our_text)))
		finding_add(diagnosis, "core_pattern", STATUS_NOTE, "pass that file as --config",
		            "The handler reads %s, not %s.", used, config->path);

	if (config->settings.intake == INTAKE_SOCKET && kernel_has_coredump_socket())
		finding_add(diagnosis, "intake", STATUS_NOTE, register_command(),
		            "Intake=socket is set, but the listener is not in use, so crashes go through the pipe.");
}

void doctor_pattern(struct diagnosis *diagnosis, const struct config *config)
{
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	if (!pattern_is_ours(pattern)) {
		check_foreign_pattern(diagnosis, pattern);
		return;
	}

	if (pattern_is_our_socket(pattern))
		check_socket(diagnosis);
	else
		check_pipe(diagnosis, pattern, config);
	if (has_systemd() && access("/etc/systemd/system/sysinit.target.wants/corecatch.service", F_OK) < 0)
		finding_add(diagnosis, "core_pattern", STATUS_NOTE, START_FOR_GOOD,
		            "corecatch.service is not enabled, so that lasts only until the next boot.");
}
