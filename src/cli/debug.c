/* corecatch debug: lays a crash out in a private folder, runs a debugger on it, and removes the folder. */
#include <sys/statvfs.h>

#include "answer/bundle/layout.h"
#include "answer/symbols/symbols.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/cache.h"
#include "cli/debuggers.h"
#include "cli/elsewhere.h"
#include "cli/select.h"
#include "cli/terminal.h"
#include "store/corefile/view.h"

/*
 * A link to our own descriptor: the file stays, even if the daemon compresses or evicts it meanwhile. gdb does not
 * inherit the descriptors, because it aborts if it is started with a thousand of them.
 */
static int link_to_fd(int folder_fd, const char *path, int fd)
{
	AUTO_FREE char *our_pid = read_link_at(AT_FDCWD, "/proc/self"); /* as /proc counts, which getpid() may not */
	AUTO_FREE char *target = text_format("/proc/%s/fd/%d", our_pid ?: "self", fd);
	make_parents(folder_fd, path);
	if (symlinkat(target, folder_fd, path) < 0)
		return last_error();
	return 0;
}

/* gdb follows a binary's links to its file in the store, and looks for a debug link by the folder of that. */
static void link_item(const struct store *store, int folder_fd, const struct placement *item)
{
	link_to_fd(folder_fd, item->path, item->fd);
	if (!strstr(item->path, LAYOUT_HIDDEN))
		return;
	AUTO_FREE char *real_store = realpath(store->path, NULL);
	AUTO_FREE char *path = text_format(LAYOUT_SYSROOT SYSTEM_DEBUG_FOLDER "%s/" BINARIES_FOLDER "/%s",
	                                   real_store ?: "", path_basename(item->path));
	link_to_fd(folder_fd, path, item->fd);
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
	int r = corefile_extract(core, fd, true, progress_bar_start(&bar, "Unpacking"));
	progress_bar_end(&bar);
	return r;
}

static int lay_out_crash(const struct command *command, int folder_fd, struct corefile *core, struct layout *layout)
{
	AUTO_RECORD struct record *record = crash_select_for_core(command);
	const char *name = NULL;
	if (!record || crash_open(command, record, true, core, &name))
		return EXIT_FAILURE;

	int r = layout_make(layout, &command->store, record, core, &command->config.settings, LAYOUT_FOR_DEBUGGER);
	if (r < 0)
		return crash_fail(command, name, r);
	if (layout->missing > 0)
		log_line(LOG_WARNING, "corecatch: %zu of its binaries were not kept, so some frames will have no name.",
		         layout->missing);
	FOREACH_N(item, layout->items, layout->count)
		link_item(&command->store, folder_fd, item);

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

int verb_debug(struct command *command)
{
	AUTO(scratch_remove) struct scratch folder = SCRATCH_NONE;
	if (scratch_make(&folder) != 0)
		return EXIT_FAILURE;

	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(layout_free) struct layout layout = { 0 };
	int status;
	if (is_elsewhere(crash_selector(command)))
		status = elsewhere_unpack(command, crash_selector(command), folder.fd);
	else
		status = lay_out_crash(command, folder.fd, &core, &layout);
	if (status != 0 || interrupts_pending())
		return EXIT_FAILURE;

	const char *servers = command->config.settings.debuginfod_urls;
	AUTO_FREE char *all_servers = text_format("%s %s", servers ?: "", getenv("DEBUGINFOD_URLS") ?: "");
	if (servers)
		setenv("DEBUGINFOD_URLS", text_trim(all_servers), 1);
	return debugger_run(command->values[OPTION_DEBUGGER] ?: "gdb", folder.path, servers, command->passed_on);
}
