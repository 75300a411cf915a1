/* A store in a temporary folder, and the crashes in it, for the tests that need one. */
#pragma once

#include "config/config.h"
#include "store/records.h"
#include "unit.h"

struct scratch {
	char folder[32];
	struct config config;
	struct store store;
};

static inline void scratch_open(struct scratch *scratch, const char *lines)
{
	*scratch = (struct scratch){ .folder = "/tmp/corecatch-unit.XXXXXX" };
	assert_non_null(mkdtemp(scratch->folder));
	AUTO_FREE char *text = text_format("Directory=%s\nKeepFree=0\n%s", scratch->folder, lines);
	config_init(&scratch->config);
	config_parse(&scratch->config, "conf", text, strlen(text));
	assert_int_equal(scratch->config.problem_count, 0);
	assert_int_equal(store_open(&scratch->store, &scratch->config.settings, STORE_WRITE), 0);
}

static inline void scratch_close(struct scratch *scratch)
{
	store_close(&scratch->store);
	config_free(&scratch->config);
	remove_tree(scratch->folder);
}

/* A record with an ID, which is not saved yet. */
static inline struct record *scratch_record(const struct scratch *scratch, const char *comm, enum outcome outcome)
{
	struct record *record = record_new(DAY);
	record->process.comm = text_copy(comm);
	record->pid = 4711;
	record->signal = 11;
	record_set_outcome(record, outcome, "Some reason.");
	AUTO(lock_release) struct lock busy = { 0 };
	assert_int_equal(record_take_id(&scratch->store, record, &busy), 0);
	return record;
}
