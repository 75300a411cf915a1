/* The records that every node has uploaded. */
#include "cli/fleet.h"

#include <ctype.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "answer/bundle/unpack.h"
#include "base/child.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/cache.h"
#include "cli/command.h"
#include "cli/remote.h"
#include "cli/terminal.h"
#include "daemon/upload/rclone.h"
#include "daemon/upload/upload.h"
#include "store/names.h"

#define MAX_PATH_BYTES 512
#define MAX_NAMED 5
/* Up to so many records are asked for one by one. For more, listing the remote again takes fewer requests. */
#define FEW_RECORDS 200

/* Only such names as a node makes, so that none can lead out of the cache, or mean something to rclone. */
static bool is_crash_path(const char *path)
{
	if (strlen(path) > MAX_PATH_BYTES || *path == '/' || *path == '.' || strstr(path, "/.") || strstr(path, "//"))
		return false;
	for (const char *character = path; *character; character++)
		if (!isalnum((unsigned char)*character) && !strchr("/-_+.", *character))
			return false;
	return text_ends_with(path, RECORD_SUFFIX) || text_ends_with(path, BUNDLE_SUFFIX);
}

static bool is_record(const char *path)
{
	return text_ends_with(path, RECORD_SUFFIX);
}

/* The same crash's path with another suffix. */
static char *with_suffix(const char *path, const char *suffix)
{
	size_t length = strlen(path) - strlen(is_record(path) ? RECORD_SUFFIX : BUNDLE_SUFFIX);
	return text_format("%.*s%s", (int)length, path, suffix);
}

static bool is_listed_with(const struct fleet *fleet, const char *path, const char *suffix)
{
	AUTO_FREE char *other = with_suffix(path, suffix);
	return map_find(&fleet->listing, other);
}

static int list_remote(struct fleet *fleet)
{
	const char *words[] = {
		"lsf", fleet->settings->upload_to, "--recursive", "--files-only", "--format=sp", "--quiet", NULL
	};
	AUTO_CLOSE int fd = child_buffer("");
	if (remote_run(fleet->settings, words, fd, (struct remote_progress){ 0 }) != 0)
		return EXIT_FAILURE;

	AUTO_FREE char *lines = child_buffer_text(fd, GIB);
	for (char *rest = lines, *path; (path = strsep(&rest, "\n"));) {
		const char *size = strsep(&path, ";");
		uint64_t bytes;
		if (path && text_to_number(size, &bytes) && is_crash_path(path))
			map_add(&fleet->listing, path)->number = bytes;
	}
	return 0;
}

/* Each remote has a folder of its own, which one command uses at a time. */
static int open_cache(struct fleet *fleet)
{
	AUTO_FREE char *remote =
		text_format("%s\n%s", fleet->settings->upload_to, fleet->settings->upload_config ?: "");
	AUTO_FREE char *name = text_format("fleet-%016" PRIx64 "/", hash_text(remote));
	fleet->cache = cache_path(name);
	if (!fleet->cache)
		return fail(EXIT_FAILURE, "the records need a cache; set HOME or XDG_CACHE_HOME");
	make_parents(AT_FDCWD, fleet->cache);
	fleet->cache_fd = open(fleet->cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fleet->cache_fd < 0 || flock(fleet->cache_fd, LOCK_EX) < 0)
		return fail(EXIT_FAILURE, "%s cannot be used as a cache: %m", fleet->cache);
	return 0;
}

/* Removes what the remote no longer has. folder is "", or ends with a slash. */
static void prune_cache(const struct fleet *fleet, const char *folder)
{
	AUTO_DIR DIR *dir = dir_open(fleet->cache_fd, *folder ? folder : ".");
	for (const char *name; dir && (name = dir_next(dir));) {
		AUTO_FREE char *path = text_format("%s%s", folder, name);
		if (map_find(&fleet->listing, path) || unlinkat(fleet->cache_fd, path, 0) >= 0)
			continue;
		text_append(&path, "/");
		prune_cache(fleet, path);
		unlinkat(fleet->cache_fd, path, AT_REMOVEDIR);
	}
}

/* A record never changes, but a download may have been cut short. */
static bool is_wanted(const struct fleet *fleet, const char *path, uint64_t size_bytes)
{
	struct stat cached;
	if (!is_record(path) || size_bytes > RECORD_MAX_BYTES)
		return false;
	return fstatat(fleet->cache_fd, path, &cached, 0) < 0 || (uint64_t)cached.st_size != size_bytes;
}

static int fetch_new_records(const struct fleet *fleet)
{
	AUTO_FREE char *list_path = text_format("%s.wanted", fleet->cache);
	AUTO_FILE FILE *list = fopen(list_path, "we");
	struct progress_bar bar;
	struct remote_progress progress = { .progress = progress_bar_start(&bar, "Fetching records") };
	FOREACH_ENTRY(file, &fleet->listing)
	{
		if (!list || !is_wanted(fleet, file->key, file->number))
			continue;
		fprintf(list, "%s\n", file->key);
		progress.file_count++;
		progress.total_bytes += file->number;
	}
	if (!list || fflush(list) != 0)
		return fail(EXIT_FAILURE, "%s cannot be written: %m", list_path);
	if (progress.file_count == 0)
		return 0;

	struct statvfs fs;
	if (fstatvfs(fleet->cache_fd, &fs) >= 0 && fs.f_blocks > 0 &&
	    progress.total_bytes + progress.file_count * BLOCK_BYTES > fs.f_bavail * fs.f_frsize / 2)
		return fail(EXIT_FAILURE, "the records would take over half of the space that is free for %s",
		            fleet->cache);

	const char *words[] = { "copy",
		                fleet->settings->upload_to,
		                fleet->cache,
		                "--files-from-raw",
		                list_path,
		                "--ignore-times",
		                "--use-server-modtime",
		                "--transfers=16",
		                "--verbose",
		                "--stats=0",
		                progress.file_count <= FEW_RECORDS ? "--no-traverse" : "--fast-list",
		                NULL };
	int status = remote_run(fleet->settings, words, -1, progress);
	progress_bar_end(&bar);
	return status;
}

int fleet_open(struct fleet *fleet, const struct settings *settings)
{
	*fleet = (struct fleet){ .settings = settings, .cache_fd = -1 };
	fleet->packer = must(malloc(sizeof(*fleet->packer)));
	*fleet->packer = PACKER_NEW;
	if (!settings->upload_to)
		return fail(EXIT_FAILURE, "--fleet reads what is uploaded to UploadTo, which is not set");
	if (list_remote(fleet) != 0 || open_cache(fleet) != 0)
		return EXIT_FAILURE;
	prune_cache(fleet, "");
	return fetch_new_records(fleet);
}

void fleet_close(struct fleet *fleet)
{
	fd_close(&fleet->cache_fd);
	free(fleet->cache);
	map_free(&fleet->listing);
	if (fleet->packer)
		reader_close(fleet->packer);
	free(fleet->packer);
}

/* A path ends in HOST/DATE/ID. */
static char *host_in_path(const char *path)
{
	AUTO_FREE char *start = text_copy(path);
	for (int i = 0; i < 2 && strrchr(start, '/'); i++)
		*strrchr(start, '/') = '\0';
	return text_copy(path_basename(start));
}

struct record *fleet_load(const struct fleet *fleet, const char *path)
{
	AUTO_FREE char *id = with_suffix(path_basename(path), "");
	struct record *record = NULL;
	if (is_record(path)) {
		/* A record that ends one packer must not cost the others theirs. */
		if (fleet->packer->failure) {
			reader_close(fleet->packer);
			*fleet->packer = PACKER_NEW;
		}
		AUTO_CLOSE int fd = open_regular(fleet->cache_fd, path, O_RDONLY);
		if (fd >= 0)
			record = foreign_read_brief_record(fleet->packer, fd, id);
	} else if ((record = crash_id_parse(id))) {
		record->outcome = OUTCOME_UNKNOWN;
		record->cause = text_copy("not known: the bundle has no record beside it");
	}
	if (record && is_empty(record->hostname))
		free(TAKE(record->hostname, host_in_path(path)));
	return record;
}

char *fleet_bundle_address(const struct fleet *fleet, const char *path)
{
	AUTO_FREE char *bundle = with_suffix(path, BUNDLE_SUFFIX);
	if (!map_find(&fleet->listing, bundle))
		return NULL;
	return rclone_address(fleet->settings, bundle);
}

static void name_some(const struct fleet *fleet, const struct text_list *paths, const char *heading)
{
	if (paths->count == 0)
		return;
	log_line(LOG_WARNING, "%s (%zu):", heading, paths->count);
	FOREACH_N(path, paths->items, MIN(paths->count, (size_t)MAX_NAMED)) {
		AUTO_FREE char *address = rclone_address(fleet->settings, *path);
		log_line(LOG_WARNING, "  %s", address);
	}
}

void fleet_each(const struct fleet *fleet, void (*visit)(const struct record *record, const char *path, void *context),
                void *context)
{
	AUTO(text_list_free) struct text_list unreadable = { 0 }, unrecorded = { 0 };
	FOREACH_ENTRY(file, &fleet->listing)
	{
		const char *path = file->key;
		if (!is_record(path) && is_listed_with(fleet, path, RECORD_SUFFIX))
			continue;
		AUTO_RECORD struct record *record = fleet_load(fleet, path);
		if (record)
			visit(record, path, context);

		if (!is_record(path))
			text_list_add(&unrecorded, "%s", path);
		else if (!record)
			text_list_add(&unreadable, "%s", path);
	}
	name_some(fleet, &unreadable, "Left out, because they are damaged, too large or of a newer format");
	name_some(fleet, &unrecorded,
	          "Bundles with no record beside them, from an older corecatch or an unfinished upload; \"info\" reads "
	          "each");
}
