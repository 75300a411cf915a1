/* How gdb, lldb and dlv are started. Each stays in the user's folder, so that their own relative paths work. */
#include "cli/debuggers.h"

#include <signal.h>
#include <sys/wait.h>

#include "answer/bundle/layout.h"
#include "answer/symbols/symbols.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/terminal.h"

static bool has_exe(const char *folder)
{
	AUTO_FREE char *exe = text_format("%s/" LAYOUT_EXE, folder);
	return access(exe, F_OK) == 0;
}

/* A bundle's own gdbinit is never run. */
static int prepare_gdb(struct text_list *argv, const char *folder, bool has_servers)
{
	AUTO_FREE char *prefix = text_format("%s/", folder), *path = text_format("%s/gdbinit", folder);
	AUTO_FREE char *script = layout_gdbinit(prefix, has_exe(folder));
	int r = replace_file(AT_FDCWD, path, script, 0600);
	if (r < 0)
		return fail(EXIT_FAILURE, "%s cannot be written: %s", path, strerror(-r));

	text_list_add(argv, "-q");
	text_list_add(argv, "-iex=set auto-load off");
	/* The user may have named folders of debug files too. The helper adds ours, before anything is loaded. */
	AUTO_FREE char *helper = path_of_own_program("corecatch-gdb.py");
	text_list_add(argv, "-iex=set sysroot %s" LAYOUT_SYSROOT, prefix);
	text_list_add(argv, "-ix=%s", helper);
	if (has_servers)
		text_list_add(argv, "-iex=set debuginfod enabled on");
	text_list_add(argv, "-x=%s", path);
	text_list_add(argv, "-ex=python corecatch_finish()");
	return 0;
}

static void add_lldb_command(struct text_list *argv, char *command)
{
	text_list_add(argv, "--one-line-before-file");
	*APPEND(argv->items, argv->count) = command;
}

static int prepare_lldb(struct text_list *argv, const char *folder, bool has_servers)
{
	(void)has_servers;
	AUTO_FREE char *exe = text_copy("");
	if (has_exe(folder))
		text_set(&exe, "\"%s/" LAYOUT_EXE "\"", folder);

	text_list_add(argv, "--source-quietly");
	add_lldb_command(argv, text_copy("settings set target.load-script-from-symbol-file false"));
	add_lldb_command(argv,
	                 text_format("settings set target.exec-search-paths \"%s/" LAYOUT_LIBRARIES "\"", folder));
	add_lldb_command(
		argv,
		text_format("settings append target.debug-file-search-paths \"%s/" LAYOUT_SYSROOT SYSTEM_DEBUG_FOLDER
	                    "\"",
	                    folder));
	/* Only a remote platform looks for libraries below a sysroot first. It connects to nothing. */
	add_lldb_command(argv, text_format("platform select remote-linux --sysroot \"%s/" LAYOUT_SYSROOT "\"", folder));
	add_lldb_command(argv, text_format("target create %s --core \"%s/" LAYOUT_CORE "\"", exe, folder));
	return 0;
}

static int prepare_dlv(struct text_list *argv, const char *folder, bool has_servers)
{
	(void)has_servers;
	if (!has_exe(folder))
		return fail(EXIT_FAILURE, "dlv needs the executable, and that was not kept");
	text_list_add(argv, "core");
	text_list_add(argv, "%s/" LAYOUT_EXE, folder);
	text_list_add(argv, "%s/" LAYOUT_CORE, folder);
	/* Or it would refuse a program of a Go that is newer or older than those it was tested with. */
	text_list_add(argv, "--check-go-version=false");
	return 0;
}

static const struct debugger {
	const char *name;
	int (*prepare)(struct text_list *argv, const char *folder, bool has_servers);
} debuggers[] = {
	{ "gdb", prepare_gdb },
	{ "lldb", prepare_lldb },
	{ "dlv", prepare_dlv },
};

static const struct debugger *find_debugger(const char *name)
{
	FOREACH(debugger, debuggers)
		if (streq(name, debugger->name))
			return debugger;
	return NULL;
}

bool debugger_is_known(const char *name)
{
	return find_debugger(name);
}

static int await_debugger(const char *name, pid_t pid)
{
	/* Ctrl-C is the debugger's to handle. Any other signal is passed on, and the folder goes once it has. */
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
		return fail(EXIT_FAILURE, "%s was killed by %s", name, signal_label(WTERMSIG(status)).text);
	if (!WIFEXITED(status))
		return EXIT_FAILURE;
	return WEXITSTATUS(status);
}

int debugger_run(const char *name, const char *folder, bool has_servers, char **passed_on)
{
	AUTO(text_list_free) struct text_list argv = { 0 };
	text_list_add(&argv, "%s", name);
	if (find_debugger(name)->prepare(&argv, folder, has_servers) != 0)
		return EXIT_FAILURE;
	for (char **word = passed_on; *word; word++)
		text_list_add(&argv, "%s", *word);
	*APPEND(argv.items, argv.count) = NULL;

	pid_t pid = fork();
	if (pid == 0) {
		execvp(name, argv.items);
		_exit(fail(EXIT_FAILURE, "%s cannot be run: %m; install it", name));
	}
	if (pid < 0)
		return fail(EXIT_FAILURE, "%s cannot be started: %m", name);
	return await_debugger(name, pid);
}
