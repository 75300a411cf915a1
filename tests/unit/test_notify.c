#include "base/child.h"
#include "base/log.h"
#include "crash/fields.h"
#include "daemon/notify/entries.h"
#include "daemon/notify/hook.h"
#include "daemon/notify/metrics.h"
#include "daemon/upload/upload.h"
#include "scratch.h"
#include "store/counters.h"

TEST(the_message_of_an_outcome_is_one_line_with_the_reason)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "");
	AUTO_RECORD struct record *record = scratch_record(&scratch, "a\nb", OUTCOME_STACKS);

	AUTO_CLOSE int captured_fd = child_buffer(""), stdout_fd = dup(STDOUT_FILENO);
	fflush(stdout);
	dup2(captured_fd, STDOUT_FILENO);
	log_set_targets(LOG_TO_STDOUT);
	entry_outcome(record);
	log_set_targets(LOG_TO_STDERR);
	dup2(stdout_fd, STDOUT_FILENO);
	assert_text_is(child_buffer_text(captured_fd, KIB),
	               "a\\x0ab[4711] crashed (SIGSEGV); kept stacks only. Some reason. "
	               "See: corecatch info 19700102T000000Z-a_b-4711\n");
}

TEST(the_journal_gets_only_the_marked_fields_that_are_set)
{
	AUTO_RECORD struct record *record = record_new(DAY);
	record->pid = 7;
	record->process.comm = text_copy("a\xff");
	record->boot_id = text_copy("unmarked");

	AUTO(text_list_free) struct text_list fields = { 0 };
	record_add_journal_fields(record, FIELD_IN_COREDUMP, "COREDUMP_", &fields);
	assert_int_equal(fields.count, 2);
	assert_string_equal(fields.items[0], "COREDUMP_PID=7");
	assert_string_equal(fields.items[1], "COREDUMP_COMM=a\\xff");
}

TEST(the_metrics_count_a_crash_once_and_keep_its_name_inside_the_label)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "[Hook page]\nCommand=true");
	AUTO_RECORD struct record *record = scratch_record(&scratch, "a\"} 9\n", OUTCOME_SKIPPED);
	record->hold_usec = 20 * MSEC;
	record_add_hook(record, "page");
	record_add_hook(record, "removed from the config");
	assert_int_equal(counters_add(&scratch.store, record), 0);
	assert_int_equal(counters_add(&scratch.store, record), 0);
	assert_int_equal(record_save(&scratch.store, record, SAVE_QUICKLY), 0);

	AUTO_FREE char *text = NULL;
	assert_int_equal(metrics_render(&scratch.store, &scratch.config, true, &text), 0);
	assert_contains(
		text,
		"{service=\"a\\\"} 9\\\\x0a\",program=\"a\\\"} 9\\\\x0a\",signal=\"SIGSEGV\",outcome=\"skipped\"} 1\n");
	assert_contains(text, "{le=\"0.01\"} 0\ncorecatch_hold_seconds_bucket{le=\"0.03\"} 1\n");
	assert_contains(text, "\ncorecatch_hooks_pending 1\n");
}

TEST(a_hook_gets_the_record_with_absolute_paths)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "");
	AUTO_RECORD struct record *record = scratch_record(&scratch, "app", OUTCOME_COMPLETE);
	record->core = crash_file_name(record->id, FILE_CORE);

	struct settings settings = scratch.config.settings;
	AUTO_FREE char *command = text_format("grep -qF '\"core\":\"%s/crashes/%s\"'", scratch.folder, record->core);
	settings.command = command;
	assert_null(hook_run(&scratch.store, record, "page", &settings));
	text_replace(&record->core, "../elsewhere");
	assert_text_is(hook_run(&scratch.store, record, "page", &settings), "The command exited with status 1.");
}

TEST(a_host_name_cannot_lead_an_upload_elsewhere)
{
	AUTO_RECORD struct record *record = record_new(DAY);
	record->id = text_copy("ID");
	record->hostname = text_copy("../db");
	assert_text_is(upload_address(record, &(struct settings){ .upload_to = "s3:cores" }, false),
	               "s3:cores/_._db/1970-01-02/ID.tar.zst");
}

RUN(cmocka_unit_test(the_message_of_an_outcome_is_one_line_with_the_reason),
    cmocka_unit_test(the_journal_gets_only_the_marked_fields_that_are_set),
    cmocka_unit_test(the_metrics_count_a_crash_once_and_keep_its_name_inside_the_label),
    cmocka_unit_test(a_hook_gets_the_record_with_absolute_paths),
    cmocka_unit_test(a_host_name_cannot_lead_an_upload_elsewhere))
