/* A private folder for the length of one command. */
#include "cli/scratch.h"

#include "base/io.h"
#include "cli/command.h"
#include "cli/terminal.h"

int scratch_make(struct scratch *scratch)
{
	/* /tmp is often in memory, but in a container it may be all that can be written. */
	const char *parent = getenv("TMPDIR");
	if (!parent || *parent != '/')
		parent = access("/var/tmp", W_OK) >= 0 ? "/var/tmp" : "/tmp";
	const char *unfit = strpbrk(parent, "\n\"\\:`");
	if (unfit)
		return fail(EXIT_FAILURE, "TMPDIR holds a '%c', which a debugger cannot take in a path", *unfit);

	interrupts_defer();
	AUTO_FREE char *name = text_format("%s/corecatch-debug.XXXXXX", parent);
	if (mkdtemp(name)) {
		scratch->path = TAKE(name, NULL);
		scratch->fd = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	if (scratch->fd < 0)
		return fail(EXIT_FAILURE, "no folder can be made in %s: %m", parent);
	return 0;
}

void scratch_remove(struct scratch *scratch)
{
	fd_close(&scratch->fd);
	if (scratch->path)
		remove_tree(scratch->path);
	free(TAKE(scratch->path, NULL));
}
