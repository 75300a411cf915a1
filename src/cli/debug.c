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

/*
 * A link to our own descriptor: the file stays, even if the daemon compresses or evicts it meanwhile. gdb does not
 * inherit the descriptors, because it aborts if it is started with a thousand of them.
 */
static int link_to_fd(int folder_fd, const char *path, int fd)
{
	AUTO_FREE char *our_pid = read_link_at(AT_FDCWD, "/proc/self"); /* as /proc counts, which getpid() may not */
	AUTO_FREE char *parents = text_copy(path), *target = text_format("/proc/%s/fd/%d", our_pid ?: "self", fd);
	for (char *slash = strchr(parents, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdirat(folder_fd, parents, 0700);
		*slash = '/';
	}
	if (symlinkat(target, folder_fd, path) < 0)
		return last_error();
	return 0;
}

static int unpack_core(int folder_fd, struct corefile *core)
{
	uint64_t needed_bytes = 0;
	FOREACH_N(frame, core->table.frames, core->table.count)
		if (!frame_is_zeros(frame, source_from_fd(&core->fd)))
			needed_bytes += range_bytes(frame->plain);
	struct statvfs fs;
	if (fstatvfs(folder_fd, &fs) >= 0 && fs.f_blocks > 0 && fs.f_bavail * fs.f_frsize < needed_bytes)
		return -ENOSPC;

	struct progress_bar bar;
	AUTO_CLOSE int fd = open_at(folder_fd, LAYOUT_CORE, O_RDWR | O_CREAT | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	int r = extract_to_file(core, fd, progress_bar_start(&bar, "Unpacking"));
	progress_bar_end(&bar);
	return r;
}

static int lay_out_crash(const struct command *command, int folder_fd, struct corefile *core, struct layout *layout)
{
	AUTO_RECORD struct record *record = crash_select(command, crash_selector(command));
	const char *name = NULL;
	if (!record || crash_open(command, record, true, core, &name))
		return EXIT_FAILURE;

	layout_make(layout, &command->store, record, core);
	if (layout->missing > 0)
		log_line(LOG_WARNING, "corecatch: %zu of its binaries were not kept, so some frames will have no name.",
		         layout->missing);
	FOREACH_N(item, layout->items, layout->count)
		link_to_fd(folder_fd, item->path, item->fd);

	int r;
	if (core->compressed)
		r = unpack_core(folder_fd, core);
	else
		r = link_to_fd(folder_fd, LAYOUT_CORE, core->fd);
	if (r == -ENOSPC)
		return fail(EXIT_FAILURE,
		            "there is no space to unpack the core; point TMPDIR at a larger disk, or use --stacks");
	if (r == -EINTR)
		return EXIT_FAILURE;
	if (r < 0)
		return crash_fail(command, name, r);
	return 0;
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
	if (r == -EINTR)
		return EXIT_FAILURE;
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be unpacked: %s", name, error);
	if (faccessat(folder_fd, LAYOUT_CORE, F_OK, 0) < 0)
		return fail(EXIT_FAILURE, "%s is no bundle of corecatch's: it has no core", name);
	return 0;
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
	if (!WIFEXITED(status))
		return EXIT_FAILURE;
	return WEXITSTATUS(status);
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
	if (pid < 0)
		return fail(EXIT_FAILURE, "gdb cannot be started: %m");
	return await_gdb(pid);
}

int verb_debug(struct command *command)
{
	/* Not /tmp, which is often in memory. */
	const char *parent = getenv("TMPDIR");
	if (!parent || *parent != '/')
		parent = "/var/tmp";
	if (strpbrk(parent, "\n\"\\:"))
		return fail(EXIT_FAILURE, "TMPDIR holds a character that gdb cannot take in a path");

	interrupts_defer();
	AUTO_FREE char *name = text_format("%s/corecatch-debug.XXXXXX", parent);
	if (!mkdtemp(name))
		return fail(EXIT_FAILURE, "no folder can be made in %s: %m", parent);
	AUTO(remove_folder) char *folder = TAKE(name, NULL);
	AUTO_CLOSE int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0)
		return fail(EXIT_FAILURE, "no folder can be made in %s: %m", parent);

	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(layout_free) struct layout layout = { 0 };
	const char *selector = crash_selector(command) ?: "";
	int status;
	if (text_ends_with(selector, ".zst") || text_ends_with(selector, ".tar"))
		status = lay_out_bundle(selector, folder_fd);
	else
		status = lay_out_crash(command, folder_fd, &core, &layout);
	if (status != 0 || interrupts_pending())
		return EXIT_FAILURE;
	return run_gdb(command, folder);
}
