/* Each view, and each extraction, has a reader of its own. */
#include "store/corefile/view.h"

#include <sys/mman.h>

#include "base/io.h"

static int open_view(struct core_view *view, const struct corefile *file, bool wants_hash)
{
	view->own_reader = READER_NEW;
	view->reader = &view->own_reader;
	struct request request = {
		.job = ASK_OPEN_FILE, .numbers = { wants_hash }, .file = &file->fd, .is_compressed = file->compressed
	};
	int r = core_facts_ask(view->reader, request, &view->facts);
	if (r < 0)
		return r;

	const struct core_summary *summary = &view->facts.summary;
	if (summary->head_status == HEAD_NOT_A_CORE)
		return -ENOEXEC;
	if (summary->head_status == HEAD_CORRUPT)
		return -EBADMSG;
	if (!summary->has_all_notes)
		return summary->read_error ?: -EBADMSG;
	return named_ranges_ask(view->reader, ASK_MAPPED_FILES, &view->files);
}

int core_view_open(struct core_view *view, const struct corefile *file)
{
	return open_view(view, file, false);
}

int core_view_open_with_hash(struct core_view *view, const struct corefile *file)
{
	return open_view(view, file, true);
}

void core_view_close(struct core_view *view)
{
	if (view->reader)
		reader_close(view->reader);
	core_facts_free(&view->facts);
	named_ranges_free(&view->files);
}

int corefile_extract(const struct corefile *file, int fd, bool is_empty_file, struct progress progress)
{
	/* Whoever reads the output may take their time. */
	AUTO(reader_close) struct reader reader = READER_OF(READER_PROGRAM, UNLIMITED);
	struct request request = {
		.job = ASK_EXTRACT,
		.numbers = { is_empty_file },
		.file = &file->fd,
		.is_compressed = file->compressed,
		.output = &fd,
		.progress = progress,
	};
	return reader_ask(&reader, &request, NULL);
}

int core_view_stacks(const struct core_view *view, enum stacks_kind kind, struct corefile *ret)
{
	struct stacks_origin origin = { .reader = view->reader, .core = &view->facts, .kind = kind };
	AUTO_CLOSE int fd = stacks_ask(&origin, UNLIMITED, &(uint64_t){ 0 });
	if (fd < 0)
		return fd;
	return corefile_open(ret, fd, false);
}

int stacks_of_file(const struct corefile *file, enum stacks_kind kind, struct corefile *ret)
{
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = core_view_open(&view, file);
	if (r < 0)
		return r;
	return core_view_stacks(&view, kind, ret);
}

/* Opens the core or the stacks that a record names. */

static int open_stored(struct corefile *file, const struct store *store, const char *id, enum crash_file kind)
{
	AUTO_FREE char *name = crash_file_name(id, kind);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	if (fd < 0)
		return fd;
	return corefile_open(file, fd, kind == FILE_COMPRESSED_CORE || kind == FILE_COMPRESSED_STACKS);
}

int corefile_open_core(struct corefile *file, const struct store *store, const struct record *record)
{
	if (!crash_core(record))
		return -ENOENT;

	/* The daemon may have compressed it since the record was read. */
	int r = -ENOENT;
	if (!crash_core_is_compressed(record))
		r = open_stored(file, store, record->id, FILE_CORE);
	if (r == -ENOENT)
		r = open_stored(file, store, record->id, FILE_COMPRESSED_CORE);

	if (r >= 0 && record->outcome == OUTCOME_COMPLETE && file->size_bytes < known_or(record->core_bytes, 0))
		return -EBADMSG;
	return r;
}

int corefile_open_stacks(struct corefile *file, const struct store *store, const struct record *record)
{
	if (!crash_stacks(record))
		return -ENOENT;
	int r = open_stored(file, store, record->id, crash_file_of(record->id, record->stacks));
	if (r < 0 || !file->compressed)
		return r;

	/* Their readers jump from thread to thread. */
	AUTO(corefile_close) struct corefile compressed = TAKE(*file, COREFILE_NONE);
	AUTO_CLOSE int fd = memfd_create("corecatch-stacks", MFD_CLOEXEC);
	if (fd < 0)
		return last_error();
	r = corefile_extract(&compressed, fd, true, (struct progress){ 0 });
	if (r < 0)
		return r;
	return corefile_open(file, fd, false);
}
