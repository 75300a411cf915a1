/* doctor: the kernel's side. */
#include <sys/utsname.h>

#include "base/io.h"
#include "base/text.h"
#include "build.h"
#include "process/memory.h"
#include "system/doctor.h"
#include "system/register.h"

/* A handler, and the unit that writes its pattern without a sysctl.d file, if there is one. */
static const struct rival {
	const char *mark, *name, *unit;
} rivals[] = {
	{ "apport", "apport", "apport.service" },
	{ "abrt", "ABRT", "abrt-ccpp.service" },
	{ "@/run/systemd", "systemd-coredump", "systemd-coredumpd.service" },
	{ "systemd-coredump", "systemd-coredump" },
	{ "corekeeper", "corekeeper" },
};

static bool sets_pattern(const char *path, const char *pattern)
{
	AUTO_FREE char *text = NULL;
	read_text_at(AT_FDCWD, path, MIB, &text);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *key = text_trim(strsep(&line, "="));
		key += *key == '-';
		if (line && (streq(key, "kernel.core_pattern") || streq(key, "kernel/core_pattern")) &&
		    streq(text_trim(line), pattern))
			return true;
	}
	return false;
}

/* Of the files that set this very pattern, the one that is applied last. */
static char *find_sysctl_file(const char *pattern)
{
	static const char *const folders[] = { "/etc/sysctl.d", "/run/sysctl.d", "/usr/local/lib/sysctl.d",
		                               "/usr/lib/sysctl.d", "/lib/sysctl.d" };

	if (sets_pattern("/etc/sysctl.conf", pattern))
		return text_copy("/etc/sysctl.conf");
	char *last = NULL;
	FOREACH(folder, folders) {
		AUTO_DIR DIR *dir = dir_open(AT_FDCWD, *folder);
		for (const char *name; (name = dir_next(dir));) {
			AUTO_FREE char *path = text_format("%s/%s", *folder, name);
			if (text_ends_with(name, ".conf") && (!last || strcmp(name, path_basename(last)) > 0) &&
			    sets_pattern(path, pattern))
				text_set(&last, "%s", path);
		}
	}
	return last;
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

static void check_foreign_pattern(struct findings *findings, const char *pattern)
{
	struct rival owner = find_owner(pattern);
	AUTO_FREE char *file = find_sysctl_file(pattern), *fix = NULL;
	if (owner.unit)
		text_append(&fix, "systemctl disable --now %s; ", owner.unit);
	if (file && (streq(file, "/etc/sysctl.conf") || strcmp(path_basename(file), path_basename(SYSCTL_DROP_IN)) > 0))
		text_append(&fix, "remove the line from %s; ", file);
	if (access("/run/systemd/system", F_OK) < 0 || pattern_was_registered())
		text_append(&fix, "corecatch register");
	else
		text_append(&fix, "systemctl enable --now corecatch");

	AUTO_FREE char *origin = text_copy("which no sysctl.d file sets");
	if (file || owner.unit)
		text_set(&origin, "set by %s", file ?: owner.unit);
	else if (streq(pattern, "core"))
		text_set(&origin, "the kernel's default");
	finding_add(findings, "core_pattern", STATUS_PROBLEM, fix,
	            "Crashes go to %s, not to corecatch: the pattern is \"%s\", %s.", owner.name, pattern, origin);
}

static void check_pattern(struct findings *findings, const struct config *config)
{
	AUTO_FREE char *pattern = sysctl_read("kernel.core_pattern");
	if (!pattern_is_ours(pattern)) {
		check_foreign_pattern(findings, pattern);
		return;
	}

	AUTO_FREE char *handler = must(strndup(pattern + 1, strcspn(pattern + 1, " ")));
	if (access(handler, X_OK) < 0)
		finding_add(findings, "core_pattern", STATUS_PROBLEM,
		            "install corecatch again, then: corecatch register",
		            "The handler %s cannot be run (%m), so every core is lost.", handler);
	else
		finding_add(findings, "core_pattern", STATUS_OK, NULL, "Crashes go to %s.", handler);

	const char *option = text_after(strstr(pattern, " --config=") ?: "", " --config=") ?: CONFIG_PATH;
	AUTO_FREE char *used = must(strndup(option, strcspn(option, " ")));
	AUTO_FREE char *ours = absolute_path(config->path);
	if (!streq(used, ours))
		finding_add(findings, "core_pattern", STATUS_NOTE, "pass that file as --config",
		            "The handler reads %s, not %s.", used, config->path);
}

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

static void check_features(struct findings *findings)
{
	struct utsname machine = { 0 };
	uname(&machine);
	if (strverscmp(machine.release, "5.4") < 0) {
		finding_add(findings, "kernel", STATUS_PROBLEM, "upgrade the kernel", "Linux %s is older than 5.4.",
		            machine.release);
		return;
	}

	enum status status = STATUS_OK;
	const char *direct = "direct capture, with PAGEMAP_SCAN", *early = "userfaultfd for early release";
	AUTO_CLOSE int pagemap_fd = open_at(AT_FDCWD, "/proc/self/pagemap", O_RDONLY, 0);
	if (pagemap_fd < 0) {
		status = STATUS_NOTE;
		direct = "no pagemap, so no direct capture";
	} else if (!pagemap_can_scan(pagemap_fd)) {
		direct = "direct capture, slower for huge sparse mappings without PAGEMAP_SCAN (6.7)";
	}
	if (access("/proc/sys/vm/unprivileged_userfaultfd", F_OK) < 0)
		early = "no userfaultfd, so no early release";
	finding_add(findings, "kernel", status, NULL, "Linux %s: %s; %s.", machine.release, direct, early);
}

void doctor_kernel(struct findings *findings, const struct config *config)
{
	check_pattern(findings, config);
	check_knobs(findings);
	check_features(findings);
}
