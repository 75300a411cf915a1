/* The folder in which gdb finds a crash's binaries. */
#include "answer/bundle/layout.h"

#include "answer/symbols/symbols.h"
#include "base/io.h"
#include "base/json.h"

static bool is_plain_path(const char *path)
{
	return *path == '/' && !strstr(path, "/../") && !strstr(path, "/./") && !strstr(path, "//") &&
	       *path_basename(path) && !text_ends_with(path, "/..") && !text_ends_with(path, "/.");
}

struct placer {
	struct layout *layout;
	const struct core_view *view;
	struct named_ranges link_map;
	struct map *taken; /* the paths so far */
};

/* It takes the path. */
static void place_at(struct placer *placer, int fd, char *path)
{
	AUTO_FREE char *taken_path = path;
	if (!layout_has_path(path) || !map_add_new(placer->taken, path))
		return;
	*APPEND(placer->layout->items, placer->layout->count) =
		(struct placement){ .fd = fd, .path = TAKE(taken_path, NULL) };
}

/* gdb looks a name up under sysroot, and then by its last part in the search path. */
static void place(struct placer *placer, int fd, const char *name)
{
	const char *last = path_basename(name);
	if (is_plain_path(name))
		place_at(placer, fd, text_format(LAYOUT_SYSROOT "%s", name));
	else if (*last && !streq(last, ".") && !streq(last, ".."))
		place_at(placer, fd, text_format(LAYOUT_LIBRARIES "/%s", last));
}

/* The notes and the linker know one file by different names, and gdb tries both. */
static void add_binary(struct placer *placer, struct binary_files *files)
{
	struct layout *layout = placer->layout;
	struct range memory = files->binary->memory;
	int fd = *APPEND(layout->fds, layout->fd_count) = TAKE(files->fd, -1);
	if (!layout->has_exe && range_has(memory, placer->view->facts.summary.entry_address)) {
		place_at(placer, fd, text_copy(LAYOUT_EXE));
		layout->has_exe = true;
	}
	FOREACH_N(entry, placer->link_map.items, placer->link_map.count)
		if (range_has(memory, entry->memory.start))
			place(placer, fd, entry->name);
	const struct named_range *file = named_ranges_find(&placer->view->files, memory.start);
	place(placer, fd, file ? file->name : files->binary->path ?: "");
}

/* Some kinds are looked for beside the binary, whose places are these items of the layout. */
static void add_debug_file(struct placer *placer, struct debug_file *file, struct range places)
{
	struct layout *layout = placer->layout;
	int fd = *APPEND(layout->fds, layout->fd_count) = TAKE(file->fd, -1);
	place(placer, fd, file->path);
	text_list_add(&layout->debug_files, "%s", file->path);

	for (size_t i = places.start; i < places.end; i++) {
		const char *path = layout->items[i].path;
		if (file->kind == DEBUG_PACKAGE)
			place_at(placer, fd, text_format("%s.dwp", path));
		if (file->kind == DEBUG_FILE && strstr(file->path, "/" LAYOUT_HIDDEN))
			place_at(placer, fd,
			         text_format("%.*s" LAYOUT_HIDDEN "%s", (int)(path_basename(path) - path), path,
			                     path_basename(file->path)));
	}
}

static bool is_in_trace(const struct record *record, const struct binary *binary)
{
	AUTO_FREE char *name = text_printable(path_basename(binary->path ?: "")),
		       *mark = text_format("(%.80s + 0x", name);
	return streq(binary->path, record->process.exe) || strstr(record->trace ?: "", mark);
}

int layout_make(struct layout *layout, const struct store *store, const struct record *record, struct corefile *core,
                const struct settings *settings, enum layout_use use)
{
	AUTO(core_view_close) struct core_view view = { 0 };
	AUTO(map_free) struct map taken = { 0 };
	struct placer placer = { .layout = layout, .view = &view, .taken = &taken };
	AUTO_RECORD struct record *crash = record_copy(record);
	if (core_view_open(&view, core) >= 0) {
		named_ranges_ask(view.reader, ASK_LINK_MAP, &placer.link_map);
		if (!crash->binaries.is_present) /* the daemon has not come to this crash yet */
			binaries_list_by_path(crash, &view);
	}

	AUTO(search_close) struct symbol_search search = search_new(store, crash, settings);
	AUTO(symbols_close) struct crash_symbols symbols;
	symbols_open(&symbols, &search, &view);
	FOREACH_N(files, symbols.items, symbols.count) {
		layout->missing += files->fd < 0;
		if (files->fd < 0)
			continue;
		struct range places = { .start = layout->count };
		add_binary(&placer, files);
		places.end = layout->count;
		if (use == LAYOUT_FOR_DEBUGGER || is_in_trace(crash, files->binary))
			FOREACH_N(file, files->debug_files, files->debug_file_count)
				add_debug_file(&placer, file, places);
	}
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
	text_list_free(&layout->debug_files);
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
	/* "corecatch debug" adds its folder to the user's own, by an option. */
	if (!*folder)
		text_append(&text, "set debug-file-directory " LAYOUT_SYSROOT SYSTEM_DEBUG_FOLDER
		                   ":" SYSTEM_DEBUG_FOLDER "\n");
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
