/* corecatch debug: lays a crash out in a private folder, runs gdb there, and removes the folder. */
#include <signal.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "archive/bundle.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/select.h"
#include "cli/terminal.h"

static void remove_folder(char **folder)
{
	if (*folder)
		remove_tree(*folder);
	free(*folder);
}

/* A link to our own descriptor: the file stays, even if the daemon compresses or evicts it meanwhile. */
static int link_to_fd(int folder_fd, const char *path, int fd)
{
	AUTO_FREE char *parents = text_copy(path), *target = text_format("/proc/self/fd/%d", fd);
	for (char *slash = strchr(parents, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdirat(folder_fd, parents, 0700);
		*slash = '/';
	}
	fcntl(fd, F_SETFD, 0);
	return symlinkat(target, folder_fd, path) < 0 ? last_error() : 0;
}

static int unpack_core(int folder_fd, struct corefile *core)
{
	uint64_t needed_bytes = 0;
	FOREACH_N(frame, core->table.frames, core->table.count)
		needed_bytes += frame_is_zeros(frame, source_from_fd(&core->fd)) ? 0 : range_bytes(frame->plain);
	struct statvfs fs;
	if (fstatvfs(folder_fd, &fs) >= 0 && fs.f_blocks > 0 && fs.f_bavail * fs.f_frsize < needed_bytes)
		return -ENOSPC;

	struct progress_bar bar;
	AUTO_CLOSE int fd = open_at(folder_fd, LAYOUT_CORE, O_RDWR | O_CREAT | O_EXCL, 0600);
	int r = fd < 0 ? fd : extract_to_file(core, fd, progress_bar_start(&bar, "Unpacking"));
	if (fd >= 0)
		progress_bar_end(&bar);
	return r;
}

static int lay_out_crash(const struct command *command, int folder_fd, struct corefile *core, struct layout *layout)
{
	AUTO_JSON json_t *record = crash_select(command, crash_selector(command));
	const char *key = NULL;
	if (!record || crash_open(command, record, true, core, &key))
		return EXIT_FAILURE;

	layout_make(layout, &command->store, record, core);
	if (layout->missing > 0)
		log_line(LOG_WARNING, "corecatch: %zu of its binaries were not kept, so some frames will have no name.",
		         layout->missing);
	FOREACH_N(item, layout->items, layout->count)
		link_to_fd(folder_fd, item->path, item->fd);

	int r = core->packed ? unpack_core(folder_fd, core) : link_to_fd(folder_fd, LAYOUT_CORE, core->fd);
	if (r == -ENOSPC)
		return fail(EXIT_FAILURE,
		            "there is no space to unpack the core; point TMPDIR at a larger disk, or use --stacks");
	return r >= 0 ? 0 : r == -EINTR ? EXIT_FAILURE : crash_fail(command, record, key, r);
}

static int lay_out_bundle(const char *name, int folder_fd)
{
	AUTO_FREE char *path = realpath(name, NULL), *error = NULL;
	AUTO_CLOSE int back_fd = open_at(AT_FDCWD, ".", O_PATH, 0);
	if (!path || fchdir(folder_fd) < 0)
		return fail(EXIT_FAILURE, "%s cannot be read: %m", name);

	struct progress_bar bar;
	int r = bundle_unpack(path, progress_bar_start(&bar, "Unpacking"), &error);
	progress_bar_end(&bar);
	if (back_fd >= 0 && fchdir(back_fd) < 0)
		return fail(EXIT_FAILURE, "the working folder cannot be entered again: %m");
	if (r < 0)
		return r == -EINTR ? EXIT_FAILURE : fail(EXIT_FAILURE, "%s cannot be unpacked: %s", name, error);
	return faccessat(folder_fd, LAYOUT_CORE, F_OK, 0) < 0
	               ? fail(EXIT_FAILURE, "%s is no bundle of corecatch's: it has no core", name)
	               : 0;
}

static int await_gdb(pid_t pid)
{
	/* Ctrl-C is gdb's to handle. Any other signal is passed on, and the folder goes once gdb has. */
	int status;
	while (waitpid(pid, &status, 0) < 0) {
		interrupts_forget(SIGINT);
		if (errno != EINTR)
			return EXIT_FAILURE;
		if (interrupts_pending())
			kill(pid, SIGTERM);
	}
	interrupts_forget(SIGINT);
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
		return fail(EXIT_FAILURE, "gdb was killed by %s", signal_label(WTERMSIG(status)).text);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* gdb stays in the user's folder, so that their own relative paths work. A bundle's gdbinit is never run. */
static int run_gdb(const struct command *command, const char *folder)
{
	AUTO_FREE char *prefix = text_format("%s/", folder), *exe = text_format("%s/" LAYOUT_EXE, folder);
	AUTO_FREE char *script = layout_gdbinit(prefix, access(exe, F_OK) == 0),
		       *script_path = text_format("%s/gdbinit", folder);
	int r = replace_file(AT_FDCWD, script_path, script, 0600);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be written: %s", script_path, strerror(-r));

	const char *const start[] = { "gdb", "-q", "-iex", "set auto-load off", "-x", script_path };
	AUTO_FREE const char **argv = NULL;
	size_t count = 0;
	FOREACH(word, start)
		*APPEND(argv, count) = *word;
	for (char **word = command->passed_on; *word; word++)
		*APPEND(argv, count) = *word;
	*APPEND(argv, count) = NULL;

	pid_t pid = fork();
	if (pid == 0) {
		execvp(argv[0], (char *const *)argv);
		_exit(fail(EXIT_FAILURE, "gdb cannot be run: %m; install it"));
	}
	return pid < 0 ? fail(EXIT_FAILURE, "gdb cannot be started: %m") : await_gdb(pid);
}

int verb_debug(struct command *command)
{
	/* Not /tmp, which is often in memory. */
	const char *chosen = getenv("TMPDIR"), *parent = chosen && *chosen == '/' ? chosen : "/var/tmp";
	if (strpbrk(parent, "\n\"\\:"))
		return fail(EXIT_FAILURE, "TMPDIR holds a character that gdb cannot take in a path");

	interrupts_defer();
	AUTO_FREE char *name = text_format("%s/corecatch-debug.XXXXXX", parent);
	AUTO(remove_folder) char *folder = mkdtemp(name) ? TAKE(name, NULL) : NULL;
	AUTO_CLOSE int folder_fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (folder_fd < 0)
		return fail(EXIT_FAILURE, "no folder can be made in %s: %m", parent);

	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(layout_free) struct layout layout = { 0 };
	const char *selector = crash_selector(command) ?: "";
	int status = text_ends_with(selector, ".zst") || text_ends_with(selector, ".tar")
	                     ? lay_out_bundle(selector, folder_fd)
	                     : lay_out_crash(command, folder_fd, &core, &layout);
	return status ?: interrupts_pending() ? EXIT_FAILURE : run_gdb(command, folder);
}
