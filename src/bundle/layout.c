/* The folder in which gdb finds a crash's binaries. */
#include "bundle/layout.h"

#include "base/io.h"
#include "base/json.h"
#include "binaries/by_path.h"

static bool is_plain_path(const char *path)
{
	return *path == '/' && !strstr(path, "/../") && !strstr(path, "/./") && !strstr(path, "//") &&
	       *path_basename(path) && !text_ends_with(path, "/..") && !text_ends_with(path, "/.");
}

/* taken has the paths so far. gdb looks a name up under sysroot, and then by its last part in the search path. */
static void place(struct layout *layout, json_t *taken, int fd, const char *name)
{
	const char *last = path_basename(name);
	if (!*last || streq(last, ".") || streq(last, ".."))
		return;

	AUTO_FREE char *path = text_format(LAYOUT_LIBRARIES "/%s", last);
	if (is_plain_path(name))
		text_set(&path, LAYOUT_SYSROOT "%s", name);
	if (json_object_get(taken, path))
		return;
	json_object_set_new_nocheck(taken, path, json_true());
	*APPEND(layout->items, layout->count) = (struct placement){ .fd = fd, .path = TAKE(path, NULL) };
}

struct placer {
	struct layout *layout;
	const struct core_view *view;
	struct named_ranges link_map;
	json_t *taken;
};

/* The notes and the linker know one file by different names, and gdb tries both. */
static void add_binary(struct placer *placer, int fd, const char *path, struct range memory)
{
	struct layout *layout = placer->layout;
	if (fd < 0) {
		layout->missing++;
		return;
	}
	*APPEND(layout->fds, layout->fd_count) = fd;

	if (!layout->has_exe && range_has(memory, placer->view->facts.summary.entry_address)) {
		*APPEND(layout->items, layout->count) = (struct placement){ .fd = fd, .path = text_copy(LAYOUT_EXE) };
		layout->has_exe = true;
	}
	FOREACH_N(entry, placer->link_map.items, placer->link_map.count)
		if (range_has(memory, entry->memory.start))
			place(layout, placer->taken, fd, entry->name);
	const struct named_range *file = named_ranges_find(&placer->view->files, memory.start);
	if (file)
		path = file->name;
	place(layout, placer->taken, fd, path);
}

int layout_make(struct layout *layout, const struct store *store, const struct record *record, struct corefile *core)
{
	AUTO(core_view_close) struct core_view view = { 0 };
	AUTO_JSON json_t *taken = json_object();
	struct placer placer = { .layout = layout, .view = &view, .taken = taken };
	AUTO_RECORD struct record *crash = record_copy(record);
	if (core_view_open(&view, core) >= 0) {
		named_ranges_ask(view.reader, ASK_LINK_MAP, &placer.link_map);
		if (!crash->binaries.is_present) /* the daemon has not come to this crash yet */
			binaries_list_by_path(crash, &view);
	}

	raise_open_files_limit();
	FOREACH_N(binary, crash->binaries.items, crash->binaries.count)
		add_binary(&placer, binary_open_or_find(store, crash, &view, binary), binary->path ?: "",
		           binary->memory);
	named_ranges_free(&placer.link_map);
	if (view.reader->failure)
		return READER_FAILED;
	return 0;
}

void layout_free(struct layout *layout)
{
	FOREACH_N(item, layout->items, layout->count)
		free(item->path);
	FOREACH_N(fd, layout->fds, layout->fd_count)
		close(*fd);
	free(layout->items);
	free(layout->fds);
	*layout = (struct layout){ 0 };
}

char *layout_gdbinit(const char *folder, bool has_exe)
{
	char *text = text_format("# Start gdb in this folder with: gdb -x gdbinit\n"
	                         "# The binaries are the crashed program's, so nothing that they bring is run.\n"
	                         "set auto-load off\n"
	                         "set libthread-db-search-path $sdir\n"
	                         "set sysroot %s" LAYOUT_SYSROOT "\n"
	                         "set solib-search-path %s" LAYOUT_LIBRARIES "\n",
	                         folder, folder);
	if (has_exe)
		text_append(&text, "file \"%s" LAYOUT_EXE "\"\n", folder);
	/*
	 * gdb warns of every mapped file that is missing, and only binaries are kept. It has no setting against
	 * that. A colon sets the filter apart, because the folder's path may hold a "|" but never a colon.
	 */
	text_append(&text,
	            "pipe -d : core-file %s" LAYOUT_CORE " : grep -av 'during file-backed mapping note processing'\n",
	            folder);
	return text;
}
