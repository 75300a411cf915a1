#include "store/records.h"
#include "store/writer.h"
#include "unit.h"

#include <sched.h>
#include <sys/mount.h>

#define FILESYSTEM_BYTES (64 * MIB)
#define FLOOR_BYTES (16 * MIB)

static char folder[] = "/tmp/corecatch-unit.XXXXXX";
static const struct settings settings = { .directory = folder, .keep_free = { FLOOR_BYTES, UNLIMITED } };

/* A small tmpfs that nothing else sees, in a user namespace where this is not run as root. */
static bool mount_filesystem(void)
{
	AUTO_FREE char *uid_map = text_format("0 %d 1", geteuid()), *gid_map = text_format("0 %d 1", getegid());
	if (unshare(CLONE_NEWNS) < 0 &&
	    (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || write_text_at(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
	     write_text_at(AT_FDCWD, "/proc/self/uid_map", uid_map) < 0 ||
	     write_text_at(AT_FDCWD, "/proc/self/gid_map", gid_map) < 0))
		return false;
	return mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) >= 0 &&
	       mount("none", folder, "tmpfs", 0, "size=64M") >= 0;
}

static int make_folder(void **state)
{
	(void)state;
	if (!mkdtemp(folder))
		return -1;
	return 0;
}

static int remove_folder(void **state)
{
	(void)state;
	umount2(folder, MNT_DETACH);
	return remove_tree(folder);
}

struct actor {
	struct store store;
	struct writer writer;
	uint64_t position, promised_bytes;
};

static void start(struct actor *actor, uint64_t *seed, size_t number)
{
	uint64_t bytes = (1 + draw(seed, 8000)) * BLOCK_BYTES;
	bool claims = draw(seed, 3) > 0;
	AUTO_FREE char *name = text_format("file-%zu", number);
	struct writer_options options = { NO_USER, (256 * KIB) << draw(seed, 5), UNLIMITED, claims ? bytes : 0,
		                          draw(seed, 2) };

	assert_int_equal(store_open(&actor->store, &settings, STORE_WRITE), 0);
	assert_int_equal(writer_open(&actor->writer, &actor->store, actor->store.crashes_fd, name, options), 0);
	actor->position = 0;
	actor->promised_bytes = claims && space_claim(&actor->store, bytes, &(struct space){ 0 }) == 0 ? bytes : 0;
}

static void stop_actor(struct actor *actor)
{
	writer_close(&actor->writer);
	store_close(&actor->store);
}

/* Gives 1 if the floor refused it. */
static int advance(struct actor *actor, uint64_t *seed)
{
	static char data[MIB];
	memset(data, 1, sizeof(data));
	size_t length = (1 + draw(seed, sizeof(data) / BLOCK_BYTES)) * BLOCK_BYTES;
	if (actor->position < actor->promised_bytes)
		length = MIN(length, actor->promised_bytes - actor->position);

	int r = writer_write(&actor->writer, data, length, actor->position);
	assert_true(r == 0 || (r == WRITE_AT_FLOOR && actor->position >= actor->promised_bytes));
	actor->position += length;
	if (r != 0)
		stop_actor(actor);
	return r != 0;
}

TEST(in_any_order_the_floor_holds_and_every_claim_is_met)
{
	if (!mount_filesystem())
		skip(); /* as in a container without namespaces of its own */
	AUTO(store_close) struct store observer = STORE_NONE;
	struct space space;
	assert_int_equal(store_open(&observer, &settings, STORE_WRITE), 0);

	struct actor actors[6];
	FOREACH(actor, actors)
		*actor = (struct actor){ STORE_NONE, WRITER_NONE };
	uint64_t seed = 1, refusals = 0;
	for (int step = 0; step < 6000; step++) {
		struct actor *actor = &actors[draw(&seed, COUNT(actors))];
		/* Now and then another holds the lock and has stopped, so that the actors go on without it. */
		AUTO(lock_release) struct lock stuck = { 0 };
		if (actor->writer.fd >= 0 && draw(&seed, 4) == 0)
			actor->store.space_lock_is_stuck = lock_take(&stuck, &observer, LOCK_SPACE, "", 0) >= 0;

		if (actor->writer.fd < 0)
			start(actor, &seed, actor - actors);
		else if (draw(&seed, 60) == 0)
			stop_actor(actor);
		else
			refusals += advance(actor, &seed);
		assert_int_equal(space_measure(&observer, &space), 0);
		assert_true(space.free_bytes >= FLOOR_BYTES);
	}

	FOREACH(actor, actors)
		stop_actor(actor);
	assert_true(refusals > 20);
	assert_int_equal(space_measure(&observer, &space), 0);
	assert_int_equal(space.claimed_bytes, 0);
	assert_int_equal(space.free_bytes, FILESYSTEM_BYTES);
}

TEST(a_brief_record_lacks_only_the_bulk)
{
	AUTO(store_close) struct store store = STORE_NONE;
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO_RECORD struct record *record = record_new(DAY), *brief = NULL, *whole = NULL;
	assert_int_equal(store_open(&store, &settings, STORE_WRITE), 0);
	record->process.comm = text_copy(",\n \"binaries\": ");
	record->trace = text_copy("frames");
	record->binaries.is_present = true;
	record->pinned = true;
	assert_int_equal(record_take_id(&store, record, &busy), 0);
	assert_int_equal(record_save(&store, record, SAVE_DURABLY), 0);

	assert_int_equal(record_load(&store, record->id, RECORD_WHOLE, &whole), 0);
	AUTO_FREE char *all = record_format(record, RECORD_FOR_STORE);
	assert_text_is(record_format(whole, RECORD_FOR_STORE), all);

	assert_int_equal(record_load(&store, record->id, RECORD_BRIEF, &brief), 0);
	text_replace(&record->trace, NULL);
	record->binaries.is_present = false;
	AUTO_FREE char *without_bulk = record_format(record, RECORD_FOR_STORE);
	assert_text_is(record_format(brief, RECORD_FOR_STORE), without_bulk);
	assert_int_equal(record_save(&store, brief, SAVE_DURABLY), -EINVAL);
}

TEST(a_first_record_that_a_power_loss_emptied_is_a_capture_that_died)
{
	AUTO(store_close) struct store store = STORE_NONE;
	AUTO_RECORD struct record *record = NULL;
	assert_int_equal(store_open(&store, &settings, STORE_WRITE), 0);
	assert_int_equal(replace_file(store.crashes_fd, "20261225T054335Z-redis-server-4711.json", "", 0640), 0);
	assert_int_equal(record_load(&store, "20261225T054335Z-redis-server-4711", RECORD_WHOLE, &record), 0);
	assert_int_equal(record->outcome, OUTCOME_CAPTURING);
	assert_string_equal(record->process.comm, "redis-server");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(in_any_order_the_floor_holds_and_every_claim_is_met),
		cmocka_unit_test(a_brief_record_lacks_only_the_bulk),
		cmocka_unit_test(a_first_record_that_a_power_loss_emptied_is_a_capture_that_died),
	};
	return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
