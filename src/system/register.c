/* Takes the kernel's core_pattern, and gives it back. */
#include "system/register.h"

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define SAVED_FILE STATE_FOLDER "/saved"
#define PATTERN_MAX_LENGTH 127

/*
 * The pattern comes first: suid_dumpable=2 is safe only with a pipe, and it is given back in the reverse
 * order. A core_pipe_limit would hold a process until the handler closes the pipe, and drop cores past it.
 */
static const struct {
	const char *name, *kernel_default;
	const char *value; /* NULL for our pattern */
} knobs[] = {
	{ .name = "kernel.core_pattern", .kernel_default = "core" },
	{ .name = "kernel.core_pipe_limit", .kernel_default = "0", .value = "0" },
	{ .name = "fs.suid_dumpable", .kernel_default = "0", .value = "2" },
};

static char *sysctl_path(const char *name)
{
	char *path = text_format("/proc/sys/%s", name);
	*(char *)must(strchr(path, '.')) = '/';
	return path;
}

char *sysctl_read(const char *name)
{
	AUTO_FREE char *path = sysctl_path(name);
	return read_line_at(AT_FDCWD, path) ?: text_copy("");
}

/* The kernel cuts a long value and reports success, so it is read back. */
static int sysctl_write(const char *name, const char *value)
{
	AUTO_FREE char *path = sysctl_path(name), *line = text_format("%s\n", value);
	int r = write_text_at(AT_FDCWD, path, line);
	if (r < 0)
		return log_failure(r, "%s cannot be set; that takes root, outside any unprivileged container", name);

	AUTO_FREE char *now = sysctl_read(name);
	if (!streq(now, value))
		return log_failure(-EINVAL, "%s reads \"%s\" after it was set to \"%s\"", name, now, value);
	return 0;
}

bool pattern_is_ours(const char *pattern)
{
	AUTO_FREE char *program = must(strndup(pattern, strcspn(pattern, " ")));
	return *pattern == '|' && streq(path_basename(program), "corecatch-handler");
}

bool pattern_is_registered(void)
{
	AUTO_FREE char *pattern = sysctl_read(knobs[0].name);
	return pattern_is_ours(pattern);
}

bool pattern_was_registered(void)
{
	return access(SAVED_FILE, F_OK) == 0;
}

static int check_paths(const char *handler_path, const char *config_path)
{
	static const char *const unfit = " \t\n%";
	if (*handler_path != '/' || !streq(path_basename(handler_path), "corecatch-handler"))
		return log_failure(-EINVAL, "%s is no absolute path to a corecatch-handler", handler_path);
	if (strpbrk(handler_path, unfit) || strpbrk(config_path ?: "", unfit))
		return log_failure(-EINVAL, "core_pattern has no quoting, so the paths of the handler and the config "
		                            "cannot hold a blank or a %%");
	if (access(handler_path, X_OK) < 0)
		return log_failure(last_error(), "The handler %s cannot be run, so every core would be lost",
		                   handler_path);
	return 0;
}

static int write_state(const char *folder, const char *path, const char *text)
{
	int r;
	if (mkdir(folder, 0755) < 0 && errno != EEXIST)
		r = last_error();
	else
		r = replace_file(AT_FDCWD, path, text, 0644);
	if (r < 0)
		return log_failure(r, "%s cannot be written; run this as root", path);
	return 0;
}

static int save_values(void)
{
	AUTO_FREE char *text = NULL;
	FOREACH(knob, knobs) {
		AUTO_FREE char *value = sysctl_read(knob->name);
		/* Someone set our pattern by hand. Giving that back would leave it for good. */
		if (pattern_is_ours(value))
			text_replace(&value, knob->kernel_default);
		text_append(&text, "%s=%s\n", knob->name, value);
	}
	return write_state(STATE_FOLDER, SAVED_FILE, text);
}

int pattern_register(const char *handler_path, const char *config_path)
{
	AUTO_FREE char *pattern = text_format("|%s", handler_path);
	if (config_path)
		text_append(&pattern, " --config=%s", config_path);
	text_append(&pattern, "%s", " P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F");
	if (strlen(pattern) > PATTERN_MAX_LENGTH)
		return log_failure(-ENAMETOOLONG,
		                   "core_pattern holds %d characters, and this needs %zu; use shorter paths for the "
		                   "handler and the config",
		                   PATTERN_MAX_LENGTH, strlen(pattern));

	bool is_first = !pattern_was_registered();
	int r = check_paths(handler_path, config_path);
	if (r >= 0 && is_first)
		r = save_values();
	if (r < 0)
		return r;

	AUTO_FREE char *drop_in =
		text_copy("# Written by \"corecatch register\", so that \"sysctl --system\" keeps these.\n");
	FOREACH(knob, knobs) {
		text_append(&drop_in, "%s=%s\n", knob->name, knob->value ?: pattern);
		if (r >= 0)
			r = sysctl_write(knob->name, knob->value ?: pattern);
	}
	if (r >= 0)
		r = write_state("/run/sysctl.d", SYSCTL_DROP_IN, drop_in);
	if (r < 0 && is_first)
		pattern_unregister();
	return r;
}

int pattern_unregister(void)
{
	if (unlink(SYSCTL_DROP_IN) < 0 && errno != ENOENT)
		return log_failure(last_error(), SYSCTL_DROP_IN " cannot be removed; run this as root");

	AUTO_FREE char *saved = NULL;
	read_text_at(AT_FDCWD, SAVED_FILE, 4 * KIB, &saved);
	if (!pattern_is_registered()) {
		log_line(LOG_INFO, "core_pattern does not lead to corecatch, and is left as it is.");
	} else {
		for (size_t i = COUNT(knobs); i-- > 0;) {
			AUTO_FREE char *key = text_format("%s=", knobs[i].name);
			const char *found = text_field(saved, key) ?: knobs[i].kernel_default;
			AUTO_FREE char *value = must(strndup(found, strcspn(found, "\n")));
			int r = sysctl_write(knobs[i].name, value);
			if (r < 0)
				return r;
		}
	}
	unlink(SAVED_FILE);
	rmdir(STATE_FOLDER);
	return 0;
}
