/* Where each kind of debug file is looked for. The places are gdb's, and then those of search.h. */
#include "answer/symbols/symbols.h"

#include "answer/symbols/downloads.h"
#include "base/io.h"

/* What a file has to be. */
struct wanted {
	const char *build_id; /* or "", and then it goes by the checksum */
	uint32_t checksum;
	uint64_t least_worth;
};

/* The best file so far. */
struct choice {
	int fd;
	char *path;
	struct binary_facts facts;
};

static void choice_close(struct choice *choice)
{
	fd_close(&choice->fd);
	free(choice->path);
}

static char *path_by_build_id(const char *id)
{
	return text_format(SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + strnlen(id, 2));
}

static char *path_beside(const char *path, const char *name)
{
	return text_format("%.*s%s", (int)(path_basename(path) - path), path, name);
}

/* It takes the descriptor. */
static void consider(struct symbol_search *search, struct wanted wanted, int fd, const char *path, struct choice *best)
{
	AUTO_CLOSE int taken_fd = fd;
	struct binary_facts facts;
	if (!binary_facts_ask(&search->packer, fd, !*wanted.build_id, &facts))
		return;
	bool is_right = *wanted.build_id ? streq(facts.build_id, wanted.build_id) : facts.checksum == wanted.checksum;
	if (!is_right || binary_worth(&facts) < wanted.least_worth ||
	    binary_worth(&facts) <= binary_worth(&best->facts))
		return;
	SWAP(best->fd, taken_fd);
	text_replace(&best->path, path);
	best->facts = facts;
}

/* It adds the places that go by the build ID to the paths. */
static struct choice choose(struct symbol_search *search, struct wanted wanted, struct text_list *paths)
{
	if (*wanted.build_id)
		*APPEND(paths->items, paths->count) = path_by_build_id(wanted.build_id);
	struct choice best = { .fd = -1 };
	for (size_t i = paths->count; i-- > 0 && !best.facts.has_lines;)
		consider(search, wanted, search_open_named(search, paths->items[i]), paths->items[i], &best);

	const char *found_path = NULL;
	if (!best.facts.has_lines && paths->count > 0)
		found_path = search_find(search, *wanted.build_id ? wanted.build_id : path_basename(paths->items[0]));
	if (found_path)
		consider(search, wanted, search_open(search, found_path), found_path, &best);
	if (!best.facts.has_lines && *wanted.build_id)
		consider(search, wanted, download_open(search->store, wanted.build_id), "", &best);
	return best;
}

/* It takes the descriptor and the path. */
static struct debug_file *add_file(struct binary_files *files, enum debug_kind kind, int fd, char *path)
{
	AUTO_FREE char *taken_path = path;
	if (fd < 0)
		return NULL;
	struct debug_file *file = APPEND(files->debug_files, files->debug_file_count);
	*file = (struct debug_file){ .kind = kind, .fd = fd, .path = TAKE(taken_path, NULL) };
	return file;
}

static struct choice find_debug_file(struct symbol_search *search, struct binary_files *files)
{
	const struct binary_facts *facts = &files->facts;
	if (facts->has_lines || (!*facts->build_id && !*facts->link))
		return (struct choice){ .fd = -1, .facts = *facts };

	const char *own_path = files->binary->path ?: "";
	AUTO_FREE char *hidden = text_format(".debug/%s", facts->link), *beside = path_beside(own_path, facts->link);
	AUTO(text_list_free) struct text_list paths = { 0 };
	if (*facts->link) {
		*APPEND(paths.items, paths.count) = path_beside(own_path, hidden);
		text_list_add(&paths, SYSTEM_DEBUG_FOLDER "%s", beside);
		text_list_add(&paths, "%s", beside);
	}
	struct wanted wanted = { .build_id = facts->build_id,
		                 .checksum = facts->link_checksum,
		                 .least_worth = binary_worth(facts) + 1 };
	struct choice found = choose(search, wanted, &paths);
	add_file(files, DEBUG_FILE, TAKE(found.fd, -1),
	         *facts->build_id ? path_by_build_id(facts->build_id) : path_beside(own_path, hidden));
	return found;
}

static void find_shared_file(struct symbol_search *search, struct binary_files *files, const struct choice *with_lines)
{
	const struct binary_facts *facts = &with_lines->facts;
	AUTO(text_list_free) struct text_list paths = { 0 };
	if (*facts->shared_path == '/')
		text_list_add(&paths, "%s", facts->shared_path);
	else
		*APPEND(paths.items, paths.count) = path_beside(with_lines->path ?: files->binary->path ?: "", facts->shared_path);

	AUTO(choice_close)
	struct choice found = choose(search, (struct wanted){ .build_id = facts->shared_id }, &paths);
	if (!add_file(files, DEBUG_SHARED, TAKE(found.fd, -1), path_by_build_id(facts->shared_id)))
		files->lacking_id = text_copy(facts->shared_id);
}

/* These have no build ID. The tracer takes from them only what has the right ID of a unit. */
static int open_split(struct symbol_search *search, const char *path, const char *nearby_path)
{
	AUTO_FREE char *beside = path_beside(nearby_path, path_basename(path));
	int fd = search_open_named(search, path);
	if (fd < 0)
		fd = search_open_named(search, beside);
	if (fd < 0 && search_find(search, path_basename(path)))
		fd = search_open(search, search_find(search, path_basename(path)));
	return fd;
}

static void find_split_files(struct symbol_search *search, struct binary_files *files)
{
	const struct binary *binary = files->binary;
	char *package = text_format("%s.dwp", binary->path ?: "");
	int package_fd = open_split(search, package, package);
	add_file(files, DEBUG_PACKAGE, package_fd, package);

	FOREACH_N(asked, binary->split_files.items, MIN(binary->split_files.count, (size_t)SPLIT_FILES_MAX)) {
		AUTO_FREE char *path = text_unescape(*asked);
		if (!text_ends_with(path, ".dwo"))
			continue;
		/* gdb also looks for the name, as the binary has it, below its folder of debug files. */
		const char *name = strstr(path, "/./") ? strstr(path, "/./") + strlen("/./") : path + strspn(path, "/");
		name = text_after(name, "./") ?: name;
		char *in_folder =
			text_format(SYSTEM_DEBUG_FOLDER "/%s", strstr(name, "../") ? path_basename(name) : name);
		int fd = search_open_named(search, in_folder);
		if (fd < 0)
			fd = open_split(search, path, binary->path ?: "");
		struct debug_file *file = add_file(files, DEBUG_SPLIT, fd, in_folder);
		if (file)
			file->asked = *asked;
	}
}

/* A binary that was not kept may be in SymbolPath. The core has its build ID. */
static int open_found(struct symbol_search *search, const struct core_view *view, struct binary_files *files)
{
	struct first_page page;
	AUTO_FREE char *id = NULL;
	if (first_page_ask(view->reader, files->binary->memory.start, &page))
		id = first_page_build_id(&page);
	if (!id)
		return -ENOENT;

	snprintf(files->facts.build_id, sizeof(files->facts.build_id), "%s", id);
	AUTO_FREE char *key = text_format(SEARCH_CODE_PREFIX "%s", id);
	if (!search_find(search, key))
		return -ENOENT;
	return search_open(search, search_find(search, key));
}

static void open_binary(struct symbol_search *search, const struct core_view *view, struct binary_files *files)
{
	files->fd = binary_open_or_find(search->store, search->record, view, files->binary);
	if (files->fd < 0)
		files->fd = open_found(search, view, files);
	if (!binary_facts_ask(&search->packer, files->fd, false, &files->facts))
		return;

	AUTO(choice_close) struct choice found = find_debug_file(search, files);
	files->has_lines = found.facts.has_lines;
	if (!files->has_lines && *files->facts.build_id)
		files->lacking_id = text_copy(files->facts.build_id);
	if (files->has_lines && *found.facts.shared_id)
		find_shared_file(search, files, &found);
	if (files->has_lines)
		find_split_files(search, files);
}

void symbols_open(struct crash_symbols *ret, struct symbol_search *search, const struct core_view *view)
{
	raise_open_files_limit();
	*ret = (struct crash_symbols){ 0 };
	FOREACH_N(binary, search->record->binaries.items, search->record->binaries.count) {
		struct binary_files *files = APPEND(ret->items, ret->count);
		files->binary = binary;
		open_binary(search, view, files);
	}
}

void symbols_close(struct crash_symbols *symbols)
{
	FOREACH_N(files, symbols->items, symbols->count) {
		FOREACH_N(file, files->debug_files, files->debug_file_count) {
			fd_close(&file->fd);
			free(file->path);
		}
		free(files->debug_files);
		free(files->lacking_id);
		fd_close(&files->fd);
	}
	free(symbols->items);
	*symbols = (struct crash_symbols){ 0 };
}
