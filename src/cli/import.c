/* corecatch import: finds out what each file is, and copies its core into the store. */
#include "cli/import.h"

#include <regex.h>
#include <sys/xattr.h>

#include "answer/bundle/layout.h"
#include "answer/bundle/unpack.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/cache.h"
#include "cli/elsewhere.h"
#include "cli/terminal.h"

/* A core is written under this ID until its notes have told its own. So imports take turns. */
#define UNNAMED_ID "import"
#define TURN_TIMEOUT_USEC (10 * MINUTE)

static void import_free(struct import *import)
{
	writer_close(&import->writer);
	record_free(&import->record);
	free(import->error_report);
	text_list_free(&import->binaries.debug_files);
	reader_close(&import->packer);
}

/* systemd-coredump names a core core.COMM.UID.BOOT.PID.TIME. That stays when a copy loses the attributes. */
static void take_systemd_name(struct record *record, const char *name)
{
	regex_t form;
	regmatch_t parts[5];
	if (regcomp(&form, "^core\\..*\\.([0-9]+)\\.([0-9a-f]{32})\\.([0-9]+)\\.([0-9]+)(\\.[a-z][a-z0-9]*)?$",
	            REG_EXTENDED) != 0)
		return;
	if (regexec(&form, name, COUNT(parts), parts, 0) == 0) {
		record->uid = strtoull(name + parts[1].rm_so, NULL, 10);
		record->boot_id = must(strndup(name + parts[2].rm_so, parts[2].rm_eo - parts[2].rm_so));
		record->pid = strtoull(name + parts[3].rm_so, NULL, 10);
		record->time_usec = strtoull(name + parts[4].rm_so, NULL, 10);
	}
	regfree(&form);
}

static char *read_attribute(int fd, const char *key)
{
	char value[PATH_MAX];
	AUTO_FREE char *name = text_format("user.coredump.%s", key);
	ssize_t length = fgetxattr(fd, name, value, sizeof(value));
	if (length <= 0)
		return NULL;
	return must(strndup(value, length));
}

static void take_number_attribute(int fd, const char *key, uint64_t *number)
{
	AUTO_FREE char *text = read_attribute(fd, key);
	uint64_t value;
	if (text && text_to_number(text, &value))
		*number = value;
}

static struct record *describe_file(int fd, const char *path)
{
	struct stat file = { 0 };
	fstat(fd, &file);
	struct record *record = record_new(file.st_mtime * SEC);
	take_systemd_name(record, path_basename(path));
	take_number_attribute(fd, "timestamp", &record->time_usec);
	take_number_attribute(fd, "pid", &record->pid);
	take_number_attribute(fd, "uid", &record->uid);
	take_number_attribute(fd, "gid", &record->gid);
	take_number_attribute(fd, "signal", &record->signal);
	take_number_attribute(fd, "rlimit", &record->core_limit_bytes);
	record->hostname = read_attribute(fd, "hostname");
	record->process.comm = read_attribute(fd, "comm");
	record->process.exe = read_attribute(fd, "exe");
	record->received_usec = record->time_usec;
	return record;
}

/* Writes the plain core under UNNAMED_ID. Gives 0, WRITE_AT_FLOOR or -errno. */
static int copy_core(struct import *import, int fd)
{
	struct store *store = &import->command->store;
	AUTO_FREE char *name = crash_file_name(UNNAMED_ID, FILE_CORE);
	struct writer_options options = { .allowed_user = NO_USER,
		                          .chunk_bytes = DEFAULT_CHUNK_BYTES,
		                          .max_bytes = UNLIMITED };
	int r = writer_open(&import->writer, store, store->crashes_fd, name, options);
	if (r != 0)
		return r;

	struct progress_bar bar;
	uint64_t size_bytes = 0;
	r = foreign_decompress(&import->packer, fd, writer_sink(&import->writer), progress_bar_start(&bar, "Importing"),
	                       &size_bytes);
	progress_bar_end(&bar);
	if (r != 0)
		return r;
	r = writer_end(&import->writer, size_bytes);
	if (r != 0)
		return r;
	return writer_sync(&import->writer);
}

/* result is that of copy_core(). */
static int fail_to_copy(const struct import *import, int result)
{
	if (result == -EINTR)
		return EXIT_FAILURE;
	if (result == WRITE_AT_FLOOR)
		return fail(EXIT_FAILURE, "%s does not fit into %s above KeepFree", import->name,
		            import->command->store.path);
	if (result == -EBADMSG)
		return fail(EXIT_FAILURE, "%s is damaged: it cannot be unpacked to its end", import->name);
	return fail(EXIT_FAILURE, "%s cannot be imported: %s", import->name, corefile_strerror(result));
}

/* fd is the core, plain or compressed. */
static int store_core(struct import *import, int fd)
{
	struct store *store = &import->command->store;
	const struct settings *settings = &import->command->config.settings;
	int r = 0;
	if (store->lock_fd < 0)
		r = store_open(store, settings, STORE_WRITE);
	if (r < 0) {
		AUTO_FREE char *explanation = store_explain(settings, r);
		return fail(EXIT_FAILURE, "%s", explanation);
	}
	AUTO(lock_release) struct lock turn = { 0 };
	if (lock_take(&turn, store, LOCK_BUSY, UNNAMED_ID, TURN_TIMEOUT_USEC) < 0)
		return fail(EXIT_FAILURE, "another import is under way");

	interrupts_defer();
	r = copy_core(import, fd);
	int status;
	if (r == 0)
		status = import_core(import);
	else
		status = fail_to_copy(import, r);
	writer_close(&import->writer);
	return status;
}

static int import_bundle(struct import *import)
{
	AUTO(scratch_remove) struct scratch folder = SCRATCH_NONE;
	if (scratch_make(&folder) != 0 || elsewhere_unpack(import->command, import->name, folder.fd) != 0)
		return EXIT_FAILURE;

	AUTO_CLOSE int record_fd = open_regular(folder.fd, LAYOUT_RECORD, O_RDONLY);
	AUTO_CLOSE int core_fd = open_regular(folder.fd, LAYOUT_CORE, O_RDONLY);
	AUTO_FREE char *failure = NULL;
	if (record_fd < 0)
		failure = text_copy("it has no record");
	else
		failure = foreign_read_record(&import->packer, record_fd, false, &import->record);
	if (!failure && !foreign_file_is(&import->packer, ASK_IS_CORE, core_fd))
		failure = text_copy("what it holds is no core");
	if (failure)
		return fail(EXIT_FAILURE, "%s cannot be imported: %s", import->name, failure);

	import->is_bundle = true;
	FOREACH_N(file, import->record->debug_files.items, import->record->debug_files.count)
		text_list_add(&import->binaries.debug_files, "%s", file->path ?: "");
	record_forget_store(import->record);
	read_text_at(folder.fd, LAYOUT_ERROR_REPORT, RECORD_MAX_BYTES, &import->error_report);
	mkdirat(folder.fd, LAYOUT_SYSROOT, 0700);
	AUTO_CLOSE int sysroot_fd = open_at(folder.fd, LAYOUT_SYSROOT, O_PATH | O_DIRECTORY, 0);
	if (!import->command->values[OPTION_SYSROOT]) {
		import->binaries.sysroot_fd = sysroot_fd;
		import->binaries.vouches = true;
	}
	return store_core(import, core_fd);
}

static int import_file(struct command *command, const char *path, struct given_binaries binaries)
{
	AUTO(import_free)
	struct import import = {
		.command = command, .name = path, .binaries = binaries, .writer = WRITER_NONE, .packer = PACKER_NEW
	};
	AUTO_CLOSE int fd = open_plain_file(AT_FDCWD, path);
	if (fd == -ENOENT && is_elsewhere(path))
		return import_bundle(&import);
	if (fd == -EBADF)
		return fail(EXIT_FAILURE, "%s is no plain file", path);
	if (fd < 0)
		return fail(EXIT_FAILURE, "%s cannot be read: %s", path, strerror(-fd));

	if (foreign_file_is(&import.packer, ASK_IS_CORE, fd)) {
		import.record = describe_file(fd, path);
		return store_core(&import, fd);
	}
	if (foreign_file_is(&import.packer, ASK_IS_BUNDLE, fd))
		return import_bundle(&import);
	if (import.packer.failure)
		return fail_to_copy(&import, READER_FAILED);
	if (reader_ask(&import.packer, &(struct request){ .job = ASK_IS_CORE, .file = &fd }, NULL) == -EPROTONOSUPPORT)
		return fail(EXIT_FAILURE, "%s is a core of a big-endian machine, which is not supported", path);
	return fail(EXIT_FAILURE, "%s is neither a core nor a bundle", path);
}

/* systemd-coredump hides the files that it is still writing. */
static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int import_path(struct command *command, const char *path, struct given_binaries binaries)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_visible, alphasort), status = 0;
	if (count < 0)
		return import_file(command, path, binaries);
	if (count == 0)
		log_line(LOG_INFO, "%s is empty.", path);

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *file = text_format("%s/%s", path, entries[i]->d_name);
		if (!interrupts_pending())
			status |= import_file(command, file, binaries);
		free(entries[i]);
	}
	return status;
}

int verb_import(struct command *command)
{
	const char *exe = command->values[OPTION_EXE], *sysroot = command->values[OPTION_SYSROOT];
	AUTO_CLOSE int exe_fd = -1, sysroot_fd = open_at(AT_FDCWD, sysroot ?: "/", O_PATH | O_DIRECTORY, 0);
	if (sysroot_fd < 0)
		return fail(EXIT_FAILURE, "%s cannot be read: %s", sysroot, strerror(-sysroot_fd));
	if (exe)
		exe_fd = open_plain_file(AT_FDCWD, exe);
	if (exe && exe_fd < 0)
		return fail(EXIT_FAILURE, "%s cannot be read as a plain file: %s", exe, strerror(-exe_fd));

	raise_open_files_limit();
	struct given_binaries binaries = { .exe_fd = exe_fd, .sysroot_fd = sysroot_fd, .vouches = sysroot != NULL };
	int status = 0;
	FOREACH_N(path, command->operands, command->operand_count)
		if (!interrupts_pending())
			status |= import_path(command, *path, binaries);
	return status;
}
