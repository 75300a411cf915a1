/* Crashes that are not in the store. */
#include "cli/elsewhere.h"

#include "answer/bundle/unpack.h"
#include "base/io.h"
#include "cli/remote.h"
#include "cli/terminal.h"
#include "daemon/upload/upload.h"

bool is_elsewhere(const char *selector)
{
	const char *name = selector ?: "";
	if (text_ends_with(name, ".zst") || text_ends_with(name, ".tar") || text_ends_with(name, RECORD_SUFFIX))
		return true;
	if (!strchr(name, '/'))
		return false;

	/* Any other path may be that of a bundle, or that of a program whose crash is meant. */
	AUTO_CLOSE int fd = open_plain_file(AT_FDCWD, name);
	AUTO(reader_close) struct reader packer = PACKER_NEW;
	return fd >= 0 && foreign_file_is(&packer, ASK_IS_BUNDLE, fd);
}

/* Gives a descriptor, or -1 after a message. */
static int open_elsewhere(struct download *download, const struct command *command, const char *name)
{
	/* As for rclone, an address has a colon before its first slash. */
	if (name[strcspn(name, ":/")] == ':' && *name != '-' && access(name, F_OK) < 0)
		return download_start(download, &command->config.settings, name);

	int fd = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		fail(EXIT_FAILURE, "%s cannot be read: %m", name);
	return fd;
}

struct record *elsewhere_read_record(const struct command *command, const char *name)
{
	AUTO(download_end) struct download download = DOWNLOAD_NONE;
	AUTO_CLOSE int fd = open_elsewhere(&download, command, name);
	if (fd < 0)
		return NULL;

	struct record *record = NULL;
	AUTO(reader_close) struct reader packer = PACKER_NEW;
	AUTO_FREE char *failure = foreign_read_record(&packer, fd, !text_ends_with(name, RECORD_SUFFIX), &record);
	if (failure && !download_has_failed(&download, fd))
		fail(EXIT_FAILURE, "%s cannot be read: %s", name, failure);
	return record;
}

int elsewhere_unpack(const struct command *command, const char *name, int folder_fd)
{
	AUTO_FREE char *bundle = text_copy(name);
	if (text_ends_with(name, RECORD_SUFFIX))
		text_set(&bundle, "%.*s" BUNDLE_SUFFIX, (int)(strlen(name) - strlen(RECORD_SUFFIX)), name);

	AUTO(download_end) struct download download = DOWNLOAD_NONE;
	AUTO_CLOSE int fd = open_elsewhere(&download, command, bundle);
	if (fd < 0)
		return EXIT_FAILURE;

	struct progress_bar bar;
	AUTO(reader_close) struct reader packer = PACKER_NEW;
	AUTO_FREE char *failure = bundle_unpack(&packer, fd, folder_fd, progress_bar_start(&bar, "Unpacking"));
	progress_bar_end(&bar);
	if (!failure)
		return 0;
	if (interrupts_pending() || download_has_failed(&download, fd))
		return EXIT_FAILURE;
	return fail(EXIT_FAILURE, "%s cannot be unpacked: %s", bundle, failure);
}
