/* Loading and saving the files of bugs. One lock is for them all. */
#include "answer/bug_memory.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "store/catalog.h"

/* Its holder may be reading every record. */
#define BUGS_TIMEOUT_USEC (30 * SEC)

static bool can_be_remembered(const struct record *record)
{
	return record->outcome != OUTCOME_CAPTURING && record->kind != KIND_SNAPSHOT && !record_is_selftest(record);
}

/* Crashes from before there were such files have no novelty, but have been announced. */
static bool is_remembered(const struct record *record)
{
	return can_be_remembered(record) &&
	       (record->novelty != NOVELTY_UNKNOWN || !task_is_open(record, &record->steps.announce));
}

bool bug_awaits_memory(const struct record *record)
{
	return can_be_remembered(record) && !is_remembered(record);
}

struct gathering {
	json_t *books;     /* by the names of their files */
	uint64_t only_bug; /* a hash, or 0 for all */
};

static void gather_crash(struct record *record, void *context)
{
	const struct gathering *gathering = context;
	if (!is_remembered(record) || (gathering->only_bug && gathering->only_bug != bug_hash_of(record)))
		return;
	AUTO_FREE char *name = bug_file_name(record);
	json_t *book = object_child(gathering->books, name);
	book_add(book, record);
	if (json_object_size(json_object_get(book, "bugs")) > (size_t)2 * BOOK_MAX_BUGS)
		book_keep_bounds(book);
}

static int gather(const struct store *store, struct gathering *gathering)
{
	struct catalog_visit visit = {
		.part = RECORD_BRIEF, .quiet = true, .callback = gather_crash, .context = gathering
	};
	return catalog_each(store, &visit);
}

static uid_t user_of_file(const char *name)
{
	AUTO_FREE char *start = must(strndup(name, strcspn(name, ".")));
	uint64_t uid;
	if (!text_to_number(start, &uid))
		return NO_USER;
	return uid;
}

static int save(const struct store *store, const char *name, json_t *book)
{
	AUTO_CLOSE int dir_fd = store_open_folder(store, BUGS_FOLDER);
	if (dir_fd < 0)
		return dir_fd;
	book_keep_bounds(book);
	AUTO_FREE char *text = must(json_dumps(book, JSON_COMPACT));
	return store_replace_file(store, dir_fd, name, text, user_of_file(name), SAVE_DURABLY);
}

static struct text_list list_files(const struct store *store)
{
	struct text_list names = { 0 };
	AUTO_DIR DIR *dir = dir_open(store->root_fd, BUGS_FOLDER);
	for (const char *name; dir && (name = dir_next(dir));)
		if (text_ends_with(name, ".json"))
			text_list_add(&names, "%s", name);
	return names;
}

static bool has_mark(const json_t *book)
{
	const char *key;
	json_t *bug;
	json_object_foreach(json_object_get(book, "bugs"), key, bug)
		if (*object_text(bug, "state"))
			return true;
	return false;
}

static void forget_absent_users(const struct store *store, int dir_fd, const json_t *present)
{
	AUTO(text_list_free) struct text_list names = list_files(store);
	size_t count = names.count;
	FOREACH_N(name, names.items, names.count) {
		AUTO_JSON json_t *book = NULL;
		if (count >= BUG_FILES_MAX && !json_object_get(present, *name) &&
		    bug_file_read(store, *name, &book) >= 0 && !has_mark(book) && unlinkat(dir_fd, *name, 0) >= 0)
			count--;
	}
}

/* Makes each file that is missing from the records. The caller has the lock. */
static int make_missing_files(const struct store *store)
{
	AUTO_JSON json_t *books = must(json_object());
	int r = gather(store, &(struct gathering){ .books = books });
	if (r < 0)
		return r;
	AUTO_CLOSE int dir_fd = store_open_folder(store, BUGS_FOLDER);
	if (dir_fd < 0)
		return dir_fd;
	forget_absent_users(store, dir_fd, books);

	const char *name;
	json_t *book;
	json_object_foreach(books, name, book)
		if (r >= 0 && faccessat(dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
			r = save(store, name, book);
	if (r < 0)
		return r;
	return file_sync(store->root_fd);
}

/* Its marks can still be read from it by hand. */
static int set_aside(const struct store *store, const char *name)
{
	AUTO_FREE char *path = text_format(BUGS_FOLDER "/%s", name), *aside = text_format("%s.damaged", path);
	if (renameat(store->root_fd, path, store->root_fd, aside) < 0)
		return last_error();
	log_line(LOG_WARNING, "%s/%s is damaged. It is made anew from the records, without its marks.", store->path,
	         aside);
	return -ENOENT;
}

/* The caller has the lock. */
static int load_to_change(const struct store *store, const char *name, json_t **ret)
{
	int r = bug_file_read(store, name, ret);
	if (r == -EBADMSG || r == -EFBIG)
		r = set_aside(store, name);
	if (r != -ENOENT)
		return r;

	r = make_missing_files(store);
	if (r >= 0)
		r = bug_file_read(store, name, ret);
	if (r != -ENOENT)
		return r;
	*ret = must(json_object());
	return 0;
}

static int lock_bugs(struct lock *lock, const struct store *store)
{
	return lock_take(lock, store, LOCK_EDIT, BUGS_FOLDER, BUGS_TIMEOUT_USEC);
}

/* Without a file that can be read, the records tell what they can of this one bug. */
static json_t *load_to_look(const struct store *store, const struct record *record)
{
	AUTO_FREE char *name = bug_file_name(record);
	json_t *book = NULL;
	if (bug_file_read(store, name, &book) >= 0)
		return book;
	AUTO_JSON json_t *books = must(json_object());
	gather(store, &(struct gathering){ .books = books, .only_bug = bug_hash_of(record) });
	return json_incref(object_child(books, name));
}

struct kin_search {
	const struct record *record;
	const char *signature;
	bool is_found;
};

static void look_for_kin(struct record *other, void *context)
{
	struct kin_search *search = context;
	AUTO_FREE char *service = record_service(search->record), *its_service = record_service(other);
	search->is_found |= streq(other->signature, search->signature) && other->uid == search->record->uid &&
	                    streq(service, its_service) && is_remembered(other);
}

/* A bug under a bare signature may have been any service's. Its builds or its stored crashes tell whose. */
static bool service_has_had(const struct store *store, const json_t *book, const struct record *record)
{
	struct kin_search search = { .record = record, .signature = record->bare_signature ?: "" };
	const json_t *bug = bug_file_find(book, search.signature);
	if (!bug)
		return false;
	if (streq(bug_file_resolve(book, search.signature), search.signature) && book_has_build(bug, record))
		return true;
	catalog_each(store,
	             &(struct catalog_visit){
			     .part = RECORD_BRIEF, .quiet = true, .callback = look_for_kin, .context = &search });
	return search.is_found;
}

static void inherit_from(const struct store *store, json_t *book, const json_t *source, const struct record *record)
{
	AUTO_FREE char *key = bug_key_of(record);
	if (bug_file_find(book, key))
		return;
	if (bug_file_find(source, key))
		book_inherit(book, record, source, key);
	else if (service_has_had(store, source, record))
		book_inherit(book, record, source, record->bare_signature);
}

/*
 * A bug that the book lacks may still be no news. Its crashes may have gone before they got today's signature, and
 * they may have been readable by their user, and so be in that user's other file.
 */
static void look_for_earlier(const struct store *store, json_t *book, const struct record *record)
{
	AUTO_FREE char *key = bug_key_of(record), *open_name = text_format("%" PRIu64 ".json", record->uid);
	AUTO_JSON json_t *open_book = NULL;
	if (!bug_file_find(book, key) && record_allowed_user(record) == NO_USER && !record_is_imported(record))
		bug_file_read(store, open_name, &open_book);

	inherit_from(store, book, book, record);
	inherit_from(store, book, open_book, record);
}

int bug_remember(const struct store *store, struct record *record)
{
	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_FREE char *name = bug_file_name(record);
	AUTO_JSON json_t *book = NULL;
	int r = lock_bugs(&lock, store);
	if (r >= 0)
		r = load_to_change(store, name, &book);
	if (r < 0)
		book = load_to_look(store, record);

	look_for_earlier(store, book, record);
	record->novelty = book_add_once(book, record);
	if (r >= 0)
		r = save(store, name, book);
	return r;
}

int bug_follow(const struct store *store, const struct record *record, const char *old_key)
{
	AUTO_FREE char *name = bug_file_name(record), *key = bug_key_of(record);
	if (!is_remembered(record) || streq(key, old_key))
		return 0;

	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_JSON json_t *book = NULL;
	int r = lock_bugs(&lock, store);
	if (r >= 0)
		r = load_to_change(store, name, &book);
	if (r < 0)
		return r;
	if (!bug_file_find(book, old_key))
		look_for_earlier(store, book, record);
	book_follow(book, record, old_key);
	return save(store, name, book);
}

int bugs_adopt(const struct store *store)
{
	if (faccessat(store->root_fd, BUGS_FOLDER, F_OK, AT_SYMLINK_NOFOLLOW) >= 0)
		return 0;
	AUTO(lock_release) struct lock lock = { 0 };
	int r = lock_bugs(&lock, store);
	if (r < 0)
		return r;
	return make_missing_files(store);
}

int bugs_find(const struct store *store, const char *start, struct text_list *ret)
{
	static const char *const parts[] = { "bugs", "renamed" };

	int r = bugs_adopt(store);
	AUTO(map_free) struct map found = { 0 };
	AUTO(text_list_free) struct text_list names = list_files(store);
	const char *key;
	json_t *value;
	FOREACH_N(name, names.items, names.count) {
		AUTO_JSON json_t *book = NULL;
		bug_file_read(store, *name, &book);
		FOREACH(part, parts)
			json_object_foreach(json_object_get(book, *part), key, value) {
				AUTO_FREE char *signature = bug_signature_in(bug_file_resolve(book, key));
				if (text_after(key, start) && bug_file_find(book, key) &&
				    map_add_new(&found, signature))
					text_list_add(ret, "%s", signature);
			}
	}
	return r;
}

int bug_mark(const struct store *store, const char *signature, const struct record *record, const char *state,
             const char *note)
{
	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_FREE char *own_name = NULL, *own_key = NULL;
	int r = lock_bugs(&lock, store);
	if (r >= 0)
		r = make_missing_files(store);
	AUTO(text_list_free) struct text_list names = list_files(store);
	if (record) {
		own_name = bug_file_name(record);
		own_key = bug_key_of(record);
		text_list_add(&names, "%s", own_name);
	}

	uint64_t now_usec = clock_realtime();
	FOREACH_N(name, names.items, names.count) {
		AUTO_JSON json_t *book = NULL;
		if (r >= 0)
			r = load_to_change(store, *name, &book);
		/* The daemon may have yet to come to this crash. */
		if (r >= 0 && own_name && strcmp(*name, own_name) == 0)
			object_child(object_child(book, "bugs"), bug_file_resolve(book, own_key));
		if (r >= 0 && book_mark(book, signature, state, note, now_usec))
			r = save(store, *name, book);
	}
	return r;
}

struct history bug_history(const struct store *store, const struct record *record)
{
	AUTO_JSON json_t *book = load_to_look(store, record);
	AUTO_FREE char *key = bug_key_of(record);
	look_for_earlier(store, book, record);
	if (!is_remembered(record) || !bug_file_find(book, key))
		book_add_once(book, record);
	return book_history(book, key);
}
