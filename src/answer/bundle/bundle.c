/* Says what goes into a bundle. The packer writes it, and gets one file after another. */
#include "answer/bundle/bundle.h"

#include "base/child.h"
#include "base/text.h"
#include "boundary/reader.h"

struct bundle {
	struct reader packer;
	struct progress progress;
};

static int add_file(struct bundle *bundle, const char *path, int fd, bool is_compressed)
{
	struct request request = { .job = ASK_BUNDLE_MEMBER,
		                   .bytes = span_of_text(path),
		                   .file = &fd,
		                   .is_compressed = is_compressed,
		                   .progress = bundle->progress };
	return reader_ask(&bundle->packer, &request, NULL);
}

static int add_text(struct bundle *bundle, const char *path, const char *text)
{
	AUTO_CLOSE int fd = child_buffer(text);
	if (fd < 0)
		return fd;
	return add_file(bundle, path, fd, false);
}

/* The places of one binary follow each other, and all but the first are hard links. */
static int add_binary(struct bundle *bundle, const struct placement *item, const struct placement *first)
{
	if (item == first)
		return add_file(bundle, item->path, item->fd, false);

	AUTO_FREE char *paths = text_format("%s%c%s", item->path, '\0', first->path);
	struct request request = { .job = ASK_BUNDLE_LINK,
		                   .bytes = { .bytes = paths, .length = strlen(item->path) + strlen(first->path) + 2 },
		                   .progress = bundle->progress };
	return reader_ask(&bundle->packer, &request, NULL);
}

static int add_all(struct bundle *bundle, const struct record *record, const char *error_report,
                   const struct corefile *core, const struct layout *layout)
{
	AUTO_FREE char *record_text = record_format(record, RECORD_FOR_BUNDLE);
	AUTO_FREE char *gdbinit = layout_gdbinit("", layout->has_exe);
	int r = add_text(bundle, LAYOUT_RECORD, record_text);
	if (r >= 0)
		r = add_text(bundle, "gdbinit", gdbinit);
	if (r >= 0 && error_report)
		r = add_text(bundle, LAYOUT_ERROR_REPORT, error_report);

	const struct placement *first = layout->items;
	FOREACH_N(item, layout->items, layout->count) {
		if (item->fd != first->fd)
			first = item;
		if (r >= 0)
			r = add_binary(bundle, item, first);
	}
	if (r < 0)
		return r;
	return add_file(bundle, LAYOUT_CORE, core->fd, core->compressed);
}

int bundle_write(int fd, const struct record *record, const char *error_report, const struct corefile *core,
                 const struct layout *layout, struct progress progress)
{
	struct bundle bundle = { .packer = PACKER_NEW, .progress = progress };
	struct request start = { .job = ASK_BUNDLE_START,
		                 .numbers = { record_time(record) },
		                 .bytes = span_of_text(record->id),
		                 .output = &fd,
		                 .progress = progress };
	int r = reader_ask(&bundle.packer, &start, NULL);
	if (r >= 0)
		r = add_all(&bundle, record, error_report, core, layout);
	/* After a failure the bundle is left without its end, so that it cannot pass for whole. */
	if (r >= 0)
		r = reader_ask(&bundle.packer, &(struct request){ .job = ASK_BUNDLE_END, .progress = progress }, NULL);
	reader_close(&bundle.packer);
	return r;
}
