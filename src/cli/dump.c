/* corecatch dump: the plain core. */
#include "base/io.h"
#include "cli/output.h"
#include "cli/select.h"
#include "cli/terminal.h"
#include "store/corefile/view.h"

static bool is_empty_file(int fd)
{
	struct stat st;
	return fstat(fd, &st) >= 0 && S_ISREG(st.st_mode) && st.st_size == 0 && lseek(fd, 0, SEEK_CUR) == 0 &&
	       !(fcntl(fd, F_GETFL) & O_APPEND);
}

static int write_core(struct corefile *core, int fd, struct progress progress)
{
	if (!is_empty_file(fd))
		return corefile_extract(core, fd, false, progress);

	/* Of its full size but with pieces missing, it would pass for the core. */
	int r = corefile_extract(core, fd, true, progress);
	if (r < 0)
		file_resize(fd, 0);
	lseek(fd, 0, SEEK_END);
	return r;
}

int verb_dump(struct command *command)
{
	AUTO_RECORD struct record *record = crash_select_for_core(command);
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(output_close) struct output output = OUTPUT_NONE;
	const char *name = NULL;
	if (!record || crash_open(command, record, false, &core, &name) != 0)
		return EXIT_FAILURE;
	int status = output_open(&output, command->values[OPTION_OUTPUT]);
	if (status != 0)
		return status;

	struct progress_bar bar;
	int r = write_core(&core, output.fd, progress_bar_start(&bar, "Writing"));
	progress_bar_end(&bar);
	return output_finish(&output, r, command, name);
}
