/* The kernel's settings, and the files that set them at boot. */
#include "config/sysctl.h"

#include "base/io.h"
#include "base/log.h"

static char *sysctl_path(const char *name)
{
	char *path = text_format("/proc/sys/%s", name);
	for (char *dot; (dot = strchr(path, '.'));)
		*dot = '/';
	return path;
}

char *sysctl_read(const char *name)
{
	AUTO_FREE char *path = sysctl_path(name);
	return read_line_at(AT_FDCWD, path) ?: text_copy("");
}

/* The kernel cuts a long value and reports success, so it is read back. */
int sysctl_write(const char *name, const char *value)
{
	AUTO_FREE char *path = sysctl_path(name), *line = text_format("%s\n", value);
	int r = write_text_at(AT_FDCWD, path, line);
	if (r == -EINVAL && *value == '@')
		return log_failure(r, "%s can name a socket only from the host's own mount namespace", name);
	if (r < 0)
		return log_failure(r, "%s cannot be set; that takes root, outside any unprivileged container", name);

	AUTO_FREE char *now = sysctl_read(name);
	if (!streq(now, value))
		return log_failure(-EINVAL, "%s reads \"%s\" after it was set to \"%s\"", name, now, value);
	return 0;
}

static void search_file(const char *path, const char *wanted, struct configured_pattern *found)
{
	AUTO_FREE char *text = NULL;
	read_text_at(AT_FDCWD, path, MIB, &text);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *key = text_trim(strsep(&line, "="));
		key = text_after(key, "-") ?: key;
		if (!line || (!streq(key, PATTERN_SYSCTL) && !streq(key, "kernel/core_pattern")))
			continue;
		const char *pattern = text_trim(line);
		if (!wanted || streq(pattern, wanted)) {
			text_replace(&found->file, path);
			text_replace(&found->pattern, pattern);
		}
	}
}

/* The files are applied in the order of their names, whatever their folders, and then /etc/sysctl.conf. */
struct configured_pattern sysctl_find_pattern(const char *wanted)
{
	static const char *const folders[] = { "/etc/sysctl.d", "/run/sysctl.d", "/usr/local/lib/sysctl.d",
		                               "/usr/lib/sysctl.d", "/lib/sysctl.d" };

	struct configured_pattern found = { 0 };
	FOREACH(folder, folders) {
		AUTO_DIR DIR *dir = dir_open(AT_FDCWD, *folder);
		for (const char *name; (name = dir_next(dir));) {
			AUTO_FREE char *path = text_format("%s/%s", *folder, name);
			if (text_ends_with(name, ".conf") &&
			    (!found.file || strcmp(name, path_basename(found.file)) > 0))
				search_file(path, wanted, &found);
		}
	}
	search_file("/etc/sysctl.conf", wanted, &found);
	return found;
}

void configured_pattern_free(struct configured_pattern *found)
{
	free(found->file);
	free(found->pattern);
}
