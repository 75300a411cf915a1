/* The folder in which gdb finds a crash's binaries. */
#include "archive/layout.h"

#include "archive/adopt.h"
#include "archive/binaries.h"
#include "base/io.h"
#include "base/text.h"
#include "elfcore/linkmap.h"
#include "process/maps.h"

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

	AUTO_FREE char *path = is_plain_path(name) ? text_format("sysroot%s", name) : text_format("libraries/%s", last);
	if (json_object_get(taken, path))
		return;
	json_object_set_new_nocheck(taken, path, json_true());
	*APPEND(layout->items, layout->count) = (struct placement){ fd, TAKE(path, NULL) };
}

struct placer {
	struct layout *layout;
	const struct core_view *view;
	struct link_map link_map;
	json_t *taken;
};

/* The notes and the linker know one file by different names, and gdb tries both. */
static void add_binary(struct placer *placer, int fd, const char *path, struct range memory)
{
	struct layout *layout = placer->layout;
	if (fd < 0) {
		layout->missing += fd != -ENOEXEC;
		return;
	}
	*APPEND(layout->fds, layout->fd_count) = fd;

	if (!layout->has_exe && range_has(memory, core_notes_auxv(&placer->view->notes, AT_ENTRY))) {
		*APPEND(layout->items, layout->count) = (struct placement){ fd, text_copy(LAYOUT_EXE) };
		layout->has_exe = true;
	}
	FOREACH_N(entry, placer->link_map.entries, placer->link_map.count)
		if (range_has(memory, entry->dynamic_address))
			place(layout, placer->taken, fd, entry->name);
	const struct core_file *file = core_notes_find_file(&placer->view->notes, memory.start);
	place(layout, placer->taken, fd, file ? file->path : path);
}

void layout_make(struct layout *layout, const struct store *store, const json_t *record, struct corefile *core)
{
	AUTO(core_view_close) struct core_view view = { 0 };
	AUTO_JSON json_t *taken = json_object();
	struct placer placer = { layout, &view, .taken = taken };
	if (core_view_open(&view, core) >= 0)
		link_map_read(&placer.link_map, &view.notes, view.memory);

	size_t i;
	json_t *binaries = json_object_get(record, "binaries"), *entry;
	json_array_foreach(binaries, i, entry) {
		AUTO_FREE char *path = object_bytes(entry, "path");
		add_binary(&placer, adopt_open_entry(store, record, &view, entry), path, binary_memory(entry));
	}
	/* The daemon has not come to this crash yet. */
	if (!binaries)
		FOREACH_N(file, view.notes.files, MIN(view.notes.file_count, MAPS_MAX_BINARIES))
			add_binary(&placer, adopt_open(record, &view, file), file->path, file->memory);
	link_map_free(&placer.link_map);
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
	                         "set sysroot %ssysroot\n"
	                         "set solib-search-path %slibraries\n",
	                         folder, folder);
	if (has_exe)
		text_append(&text, "file \"%s" LAYOUT_EXE "\"\n", folder);
	text_append(&text, "core-file %s" LAYOUT_CORE "\n", folder);
	return text;
}
