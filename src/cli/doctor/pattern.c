/* doctor: where core_pattern leads, who set it, and whether it will last. */
#include "base/io.h"
#include "base/text.h"
#include "build.h"
#include "cli/doctor/doctor.h"
#include "config/register.h"
#include "handler/socket.h"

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

static void check_foreign_pattern(struct findings *findings, const char *pattern)
{
	struct rival owner = find_owner(pattern);
	AUTO_FREE char *failure = pattern_failure(), *fix = NULL;
	if (failure) {
		fix = text_format("mend that, and then: %s", register_command());
		finding_add(findings, "core_pattern", STATUS_PROBLEM, fix,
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
	finding_add(findings, "core_pattern", STATUS_PROBLEM, fix,
	            "Crashes go to %s, not to corecatch: the pattern is \"%s\", %s.", owner.name, pattern, origin);
}

static void check_socket(struct findings *findings)
{
	/* Only root may connect. */
	int r = socket_probe(SOCKET_PATH);
	if (r < 0 && r != -EACCES)
		finding_add(findings, "core_pattern", STATUS_PROBLEM, register_command(),
		            "Nothing listens at " SOCKET_PATH " (%s), so every core is lost.", strerror(-r));
	else
		finding_add(findings, "core_pattern", STATUS_OK, NULL,
		            "Crashes go to the listener at " SOCKET_PATH ".");
}

static void check_pipe(struct findings *findings, const char *pattern, const struct config *config)
{
	AUTO_FREE char *handler = must(strndup(pattern + 1, strcspn(pattern + 1, " ")));
	if (access(handler, X_OK) < 0)
		finding_add(findings, "core_pattern", STATUS_PROBLEM,
		            "install corecatch again, then: corecatch register",
		            "The handler %s cannot be run (%m), so every core is lost.", handler);
	else
		finding_add(findings, "core_pattern", STATUS_OK, NULL, "Crashes go to %s.", handler);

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
		finding_add(findings, "core_pattern", STATUS_NOTE, "pass that file as --config",
		            "The handler reads %s, not %s.", used, config->path);

	if (config->settings.intake == INTAKE_SOCKET && kernel_has_coredump_socket())
		finding_add(findings, "intake", STATUS_NOTE, register_command(),
		            "Intake=socket is set, but the listener is not in use, so crashes go through the pipe.");
}

void doctor_pattern(struct findings *findings, const struct config *config)
{
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	if (!pattern_is_ours(pattern)) {
		check_foreign_pattern(findings, pattern);
		return;
	}

	if (pattern_is_our_socket(pattern))
		check_socket(findings);
	else
		check_pipe(findings, pattern, config);
	if (has_systemd() && access("/etc/systemd/system/sysinit.target.wants/corecatch.service", F_OK) < 0)
		finding_add(findings, "core_pattern", STATUS_NOTE, START_FOR_GOOD,
		            "corecatch.service is not enabled, so that lasts only until the next boot.");
}
