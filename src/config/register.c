/* Takes the kernel's core_pattern, and gives it back. What has to be remembered meanwhile is in RUN_FOLDER. */
#include "config/register.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/log.h"

#define SAVED_FILE RUN_FOLDER "/saved"     /* the earlier values */
#define PIPE_FILE RUN_FOLDER "/pipe"       /* our pattern for the pipe, if the handler can be run */
#define FAILURE_FILE RUN_FOLDER "/failure" /* see pattern_failure() */
#define SOCKET_PATTERN "@@" SOCKET_PATH
#define SYSTEMD_SOCKETS "@@/run/systemd/"
#define PATTERN_MAX_LENGTH 127

/*
 * The pattern comes first: suid_dumpable=2 is safe only with a handler, and it is given back in the reverse
 * order. A core_pipe_limit would hold a process until the handler closes the pipe, and drop cores past it.
 */
static const struct {
	const char *name, *kernel_default;
	const char *value; /* NULL for our pattern */
} knobs[] = {
	{ .name = PATTERN_SYSCTL, .kernel_default = "core" },
	{ .name = "kernel.core_pipe_limit", .kernel_default = "0", .value = "0" },
	{ .name = "fs.suid_dumpable", .kernel_default = "0", .value = "2" },
};

bool pattern_is_our_socket(const char *pattern)
{
	return streq(pattern, SOCKET_PATTERN);
}

bool pattern_is_ours(const char *pattern)
{
	AUTO_FREE char *program = must(strndup(pattern, strcspn(pattern, " ")));
	return pattern_is_our_socket(pattern) ||
	       (*pattern == '|' && streq(path_basename(program), "corecatch-handler"));
}

bool pattern_is_registered(void)
{
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	return pattern_is_ours(pattern);
}

bool pattern_was_registered(void)
{
	return access(SAVED_FILE, F_OK) == 0;
}

char *pattern_failure(void)
{
	return read_line_at(AT_FDCWD, FAILURE_FILE);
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
	return write_state(RUN_FOLDER, SAVED_FILE, text);
}

static int apply_pattern(const char *pattern)
{
	AUTO_FREE char *drop_in =
		text_copy("# Written by \"corecatch register\", so that \"sysctl --system\" keeps these.\n");
	FOREACH(knob, knobs) {
		text_append(&drop_in, "%s=%s\n", knob->name, knob->value ?: pattern);
		int r = sysctl_write(knob->name, knob->value ?: pattern);
		if (r < 0)
			return r;
	}
	return write_state("/run/sysctl.d", SYSCTL_DROP_IN, drop_in);
}

static int make_pipe_pattern(struct registration registration, char **ret)
{
	static const char *const unfit = " \t\n%";

	const char *handler = registration.handler_path;
	if (*handler != '/' || !streq(path_basename(handler), "corecatch-handler"))
		return log_failure(-EINVAL, "%s is no absolute path to a corecatch-handler", handler);
	if (strpbrk(handler, unfit) || strpbrk(registration.config_path ?: "", unfit))
		return log_failure(-EINVAL, "core_pattern has no quoting, so the paths of the handler and the config "
		                            "cannot hold a blank or a %%");

	AUTO_FREE char *pattern = text_format("|%s", handler);
	if (registration.config_path)
		text_append(&pattern, " --config=%s", registration.config_path);
	text_append(&pattern, "%s", " P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F");
	if (strlen(pattern) > PATTERN_MAX_LENGTH)
		return log_failure(-ENAMETOOLONG,
		                   "core_pattern holds %d characters, and this needs %zu; use shorter paths for the "
		                   "handler and the config",
		                   PATTERN_MAX_LENGTH, strlen(pattern));
	*ret = TAKE(pattern, NULL);
	return 0;
}

/* Older kernels take any pattern, and lose the cores. */
bool kernel_has_coredump_socket(void)
{
	AUTO_FREE char *modes = NULL;
	return read_text_at(AT_FDCWD, "/proc/sys/kernel/core_modes", KIB, &modes) >= 0 && strstr(modes, "socket");
}

static int open_socket(const char *path, struct sockaddr_un *ret_address)
{
	*ret_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(ret_address->sun_path))
		return -ENAMETOOLONG;
	memcpy(ret_address->sun_path, path, strlen(path));

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return last_error();
	return fd;
}

int socket_listen(const char *path)
{
	struct sockaddr_un address;
	AUTO_CLOSE int fd = open_socket(path, &address);
	if (fd < 0)
		return fd;
	if (socket_probe(path) >= 0)
		return -EADDRINUSE;
	struct stat old;
	if (lstat(path, &old) >= 0 && S_ISSOCK(old.st_mode))
		unlink(path);

	/* The file takes the socket's mode. The kernel drops a crash that finds the queue full. */
	if (fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, INT_MAX) < 0)
		return last_error();
	return TAKE(fd, -1);
}

int socket_probe(const char *path)
{
	struct sockaddr_un address;
	AUTO_CLOSE int fd = open_socket(path, &address);
	if (fd < 0)
		return fd;
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 && errno != EAGAIN)
		return last_error();
	return 0;
}

static bool socket_can_be_had(void)
{
	if (!kernel_has_coredump_socket()) {
		log_line(LOG_WARNING, "Intake=socket needs Linux 6.17 or later, so crashes go through the pipe.");
		return false;
	}
	if (socket_probe(SOCKET_PATH) < 0) {
		log_line(LOG_NOTICE, "Nothing listens at " SOCKET_PATH " yet, so crashes go through the pipe.");
		return false;
	}
	return true;
}

/* pipe_pattern is NULL if the handler cannot be run. */
static int take_pattern(const char *pipe_pattern, bool uses_socket)
{
	int r = 0;
	if (!pattern_was_registered())
		r = save_values();
	if (r >= 0)
		r = write_state(RUN_FOLDER, PIPE_FILE, pipe_pattern ?: "");
	if (r < 0)
		return r;

	unlink(FAILURE_FILE);
	if (uses_socket)
		r = apply_pattern(SOCKET_PATTERN);
	if (pipe_pattern && (!uses_socket || r < 0))
		r = apply_pattern(pipe_pattern);
	return r;
}

static int refuse_handler(struct registration registration, int error)
{
	AUTO_FREE char *why = text_format("The handler %s cannot be run (%s), so every core would be lost.",
	                                  registration.handler_path, strerror(-error));
	if (registration.gives_back)
		pattern_give_back(why);
	else
		log_line(LOG_ERR, "%s", why);
	return error;
}

int pattern_register(struct registration registration)
{
	AUTO_FREE char *pipe_pattern = NULL;
	int r = make_pipe_pattern(registration, &pipe_pattern);
	if (r < 0)
		return r;

	bool uses_socket = registration.wants_socket && socket_can_be_had();
	if (access(registration.handler_path, X_OK) < 0) {
		if (!uses_socket)
			return refuse_handler(registration, last_error());
		text_replace(&pipe_pattern, NULL);
	}

	bool is_first = !pattern_was_registered();
	r = take_pattern(pipe_pattern, uses_socket);
	if (r < 0 && is_first && pattern_was_registered())
		pattern_unregister();
	return r;
}

int pattern_enter_socket(void)
{
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	if (!pattern_was_registered() || !pattern_is_ours(pattern) || pattern_is_our_socket(pattern))
		return 0;
	return apply_pattern(SOCKET_PATTERN);
}

int pattern_leave_socket(void)
{
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL), *pipe_pattern = read_line_at(AT_FDCWD, PIPE_FILE);
	if (!pattern_is_our_socket(pattern))
		return 0;
	if (is_empty(pipe_pattern))
		return pattern_unregister();
	return apply_pattern(pipe_pattern);
}

static char *earlier_value(const char *saved, const char *name, const char *kernel_default)
{
	AUTO_FREE char *key = text_format("%s=", name);
	const char *found = text_field(saved, key) ?: kernel_default;
	AUTO_FREE char *value = must(strndup(found, strcspn(found, "\n")));
	if (!text_after(value, SYSTEMD_SOCKETS))
		return TAKE(value, NULL);

	/* systemd's listener may have been stopped since. Its pattern is in sysctl.d for just as long as it runs. */
	AUTO(configured_pattern_free) struct configured_pattern configured = sysctl_find_pattern(NULL);
	return text_copy(configured.pattern ?: kernel_default);
}

int pattern_unregister(void)
{
	if (unlink(SYSCTL_DROP_IN) < 0 && errno != ENOENT)
		return log_failure(last_error(), SYSCTL_DROP_IN " cannot be removed; run this as root");

	AUTO_FREE char *saved = NULL;
	read_text_at(AT_FDCWD, SAVED_FILE, 4 * KIB, &saved);
	bool has_pattern = pattern_is_registered();
	if (!has_pattern)
		log_line(LOG_INFO, "core_pattern does not lead to corecatch, and is left as it is.");

	/* Each value that is still ours is put back. One that somebody else has set since is theirs. */
	for (size_t i = COUNT(knobs); (saved || has_pattern) && i-- > 0;) {
		AUTO_FREE char *now = sysctl_read(knobs[i].name);
		if (!pattern_is_ours(now) && !(knobs[i].value && streq(now, knobs[i].value)))
			continue;
		AUTO_FREE char *value = earlier_value(saved, knobs[i].name, knobs[i].kernel_default);
		int r = sysctl_write(knobs[i].name, value);
		if (r < 0)
			return r;
	}
	/* The folder stays. In the DaemonSet's pod it is a mount point, which removing it would detach. */
	unlink(SAVED_FILE);
	unlink(PIPE_FILE);
	unlink(FAILURE_FILE);
	return 0;
}

void pattern_give_back(const char *why)
{
	if (pattern_is_registered() || pattern_was_registered())
		pattern_unregister();
	write_state(RUN_FOLDER, FAILURE_FILE, why);
	AUTO_FREE char *pattern = sysctl_read(PATTERN_SYSCTL);
	log_line(LOG_ERR, "Crashes did not reach corecatch, so core_pattern was given back, and is \"%s\". %s", pattern,
	         why);
}

/* The kernel's settings, and the files that set them at boot. */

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
