/* A download is written like any large file of the store, so it keeps to the floor. */
#include "answer/symbols/downloads.h"

#include <ctype.h>

#include "base/io.h"
#include "base/units.h"
#include "store/writer.h"

#define MAX_BYTES (4 * GIB)
#define SHARES_OF_MAX_USE 4
#define PATIENCE_USEC (30 * MINUTE)
#define MAX_ERROR_BYTES 200

struct arriving {
	struct writer writer;
	uint64_t max_bytes;  /* of all downloads */
	uint64_t room_bytes; /* that has been made for this one */
};

int download_open(const struct store *store, const char *build_id)
{
	AUTO_CLOSE int dir_fd = open_at(store->root_fd, SYMBOLS_FOLDER, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);
	int fd = open_regular(dir_fd, build_id, O_RDONLY);
	if (fd >= 0)
		futimens(fd, NULL);
	return fd;
}

/* Removes the one that was used least lately if the others take more, and says whether it did. */
static bool remove_one(int dir_fd, const char *own_name, uint64_t max_bytes)
{
	AUTO_DIR DIR *dir = dir_open(dir_fd, ".");
	AUTO_FREE char *oldest = NULL;
	uint64_t bytes = 0, oldest_usec = UNLIMITED;
	struct stat file;
	for (const char *name; dir && (name = dir_next(dir));) {
		if (streq(name, own_name) || fstatat(dir_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		bytes += file_disk_bytes(dir_fd, name);
		uint64_t used_usec = file.st_mtim.tv_sec * SEC + file.st_mtim.tv_nsec / 1000;
		if (used_usec < oldest_usec) {
			oldest_usec = used_usec;
			text_replace(&oldest, name);
		}
	}
	return oldest && bytes > max_bytes && unlinkat(dir_fd, oldest, 0) == 0;
}

static int write_piece(void *context, const void *data, size_t length, uint64_t offset)
{
	struct arriving *arriving = context;
	if (offset + length > arriving->room_bytes) {
		arriving->room_bytes = MIN(align_up(offset + length + offset / 8, BLOCK_BYTES), arriving->max_bytes);
		while (remove_one(arriving->writer.dir_fd, arriving->writer.partial_name,
		                  arriving->max_bytes - arriving->room_bytes))
			;
	}
	return writer_write(&arriving->writer, data, length, offset);
}

static uint64_t find_max_bytes(const struct downloads *downloads)
{
	struct space space = { 0 };
	space_measure(downloads->store, &space);
	return MIN(MAX_BYTES,
	           disk_size_bytes(downloads->settings->max_use, space.total_bytes ?: UNLIMITED) / SHARES_OF_MAX_USE);
}

/* The courier may open no file, and the path is the operator's own. It is written as in any address, with %20. */
static int copy_local_file(struct arriving *arriving, const char *place, uint64_t *ret_bytes)
{
	AUTO_FREE char *path = text_copy(text_after(place, "localhost") ?: place);
	for (char *mark = path; (mark = strchr(mark, '%')); mark++) {
		if (!isxdigit((unsigned char)mark[1]) || !isxdigit((unsigned char)mark[2]))
			continue;
		*mark = strtol((char[]){ mark[1], mark[2], '\0' }, NULL, 16);
		memmove(mark + 1, mark + 3, strlen(mark + 3) + 1);
	}

	AUTO_CLOSE int fd = open_plain_file(AT_FDCWD, path);
	AUTO_FREE char *buffer = must(malloc(PIECE_MAX_BYTES));
	if (fd < 0)
		return fd;
	for (ssize_t length; (length = pread_full(fd, buffer, PIECE_MAX_BYTES, *ret_bytes)) != 0;
	     *ret_bytes += length) {
		if (length < 0)
			return length;
		if (*ret_bytes + length > arriving->max_bytes)
			return -EFBIG;
		int r = write_piece(arriving, buffer, length, *ret_bytes);
		if (r != 0)
			return r;
	}
	return 0;
}

/* Gives 0, -ENOENT if the server lacks the file, or any other number with a reason. */
static int receive(struct arriving *arriving, const char *address, char **ret_reason)
{
	AUTO(reader_close) struct reader courier = COURIER_NEW(PATIENCE_USEC);
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_DOWNLOAD,
		.numbers = { arriving->max_bytes },
		.bytes = span_of_text(address),
		.max_reply_bytes = MAX_ERROR_BYTES,
		.sink = { .write = write_piece, .context = arriving },
		.max_output_bytes = arriving->max_bytes,
		.is_in_order = true,
	};
	int r;
	if (text_after(address, "file://"))
		r = copy_local_file(arriving, text_after(address, "file://"), &reply.header.numbers[0]);
	else
		r = reader_ask(&courier, &request, &reply);
	if (r == 0)
		r = writer_end(&arriving->writer, reply.header.numbers[0]);
	if (r == 0)
		r = writer_sync(&arriving->writer);

	if (r > 0)
		*ret_reason = text_copy("there is no room for its file above KeepFree");
	else if (r == -EFBIG)
		*ret_reason = text_format("its file is larger than the %s that downloads may take",
		                          size_label(arriving->max_bytes).text);
	else if (r < 0 && r != -ENOENT)
		*ret_reason = text_copy(courier.failure ?: is_empty(reply.bytes) ? strerror(-r) : reply.bytes);
	return r;
}

static int fetch(struct downloads *downloads, int dir_fd, const char *server, const char *build_id, char **ret_reason)
{
	struct arriving arriving = { .writer = WRITER_NONE, .max_bytes = find_max_bytes(downloads) };
	struct writer_options options = { .allowed_user = record_allowed_user(downloads->search->record),
		                          .chunk_bytes = DEFAULT_CHUNK_BYTES,
		                          .max_bytes = UNLIMITED };
	AUTO_FREE char *address =
		text_format("%s%sbuildid/%s/debuginfo", server, text_ends_with(server, "/") ? "" : "/", build_id);
	int r = writer_open(&arriving.writer, downloads->store, dir_fd, build_id, options);
	if (r == 0)
		r = receive(&arriving, address, ret_reason);

	struct binary_facts facts;
	if (r == 0 && (!binary_facts_ask(&downloads->search->packer, arriving.writer.fd, false, &facts) ||
	               !streq(facts.build_id, build_id))) {
		*ret_reason = text_copy("it has sent another file than was asked for");
		r = -EBADMSG;
	}
	if (r == 0)
		r = writer_publish(&arriving.writer);
	writer_close(&arriving.writer);
	return r;
}

/* An address may hold a password, and a record is read by many. */
static void note_failure(struct downloads *downloads, const char *server, const char *reason)
{
	const char *host = strstr(server, "//") ? strstr(server, "//") + strlen("//") : server;
	if (strrchr(host, '@'))
		host = strrchr(host, '@') + 1;
	text_set(&downloads->error, "The symbol server %.*s failed: %s.", (int)strcspn(host, "/?"), host, reason);
	map_add(&downloads->tried, server);
}

bool download(struct downloads *downloads, const char *build_id)
{
	if (!map_add_new(&downloads->tried, build_id))
		return false;

	/* Another worker may be fetching it just now. */
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO_CLOSE int dir_fd = store_open_folder(downloads->store, SYMBOLS_FOLDER);
	if (dir_fd < 0 || lock_take(&busy, downloads->store, LOCK_BUSY, build_id, PATIENCE_USEC) < 0)
		return false;
	if (faccessat(dir_fd, build_id, F_OK, 0) == 0)
		return true;

	AUTO_FREE char *servers = text_copy(downloads->settings->debuginfod_urls);
	for (char *rest = servers, *server; (server = strsep(&rest, " \t"));) {
		if (!*server || map_find(&downloads->tried, server))
			continue;
		AUTO_FREE char *reason = NULL;
		int r = fetch(downloads, dir_fd, server, build_id, &reason);
		if (r == 0)
			return true;
		if (r != -ENOENT)
			note_failure(downloads, server, reason ?: "its file cannot be stored");
	}
	return false;
}

void downloads_close(struct downloads *downloads)
{
	map_free(&downloads->tried);
	free(downloads->error);
}
