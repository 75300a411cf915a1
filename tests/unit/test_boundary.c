/* Messages between the programs, and what the privileged side accepts of them. */
#include "base/child.h"
#include "base/io.h"
#include "base/ledger.h"
#include "boundary/core.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>

TEST(a_message_brings_its_texts_and_its_file_but_no_more_bytes_than_are_allowed)
{
	int ends[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	AUTO_CLOSE int sender_fd = ends[0], receiver_fd = ends[1], file_fd = child_buffer("file");
	struct text_list texts = { .items = (char *[]){ (char *)"one", (char *)"", (char *)"three" }, .count = 3 };
	struct span bytes = texts_join(&texts);
	for (int i = 0; i < 2; i++)
		assert_int_equal(message_send((struct channel){ .fd = sender_fd },
		                              (struct message_header){ .kind = SAY_DONE }, &bytes, 1, &file_fd, 1),
		                 0);
	free((void *)bytes.bytes);

	AUTO(message_free) struct message message = MESSAGE_NONE;
	assert_int_equal(message_receive((struct channel){ .fd = receiver_fd }, bytes.length, true, &message), 0);
	AUTO(text_list_free) struct text_list came = texts_split((struct span){ message.bytes, message.header.length });
	assert_int_equal(came.count, 3);
	assert_string_equal(came.items[2], "three");
	assert_text_is(child_buffer_text(message.fds[0], 10), "file");
	assert_int_equal(message_receive((struct channel){ .fd = receiver_fd }, bytes.length - 1, false, &message),
	                 -EPROTO);
}

TEST(a_real_reader_tells_that_a_file_is_no_core)
{
	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO(core_facts_free) struct core_facts facts = CORE_FACTS_NONE;
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY);
	assert_int_equal(core_facts_ask(&reader, (struct request){ .job = ASK_OPEN_FILE, .file = &fd }, &facts), 0);
	assert_int_equal(facts.summary.head_status, HEAD_NOT_A_CORE);
}

TEST(a_reader_that_cannot_be_started_fails_every_job_and_says_why)
{
	AUTO(reader_close) struct reader reader = READER_OF("no-such-reader", SEC);
	for (int i = 0; i < 2; i++)
		assert_int_equal(reader_ask(&reader, &(struct request){ .job = ASK_LINK_MAP }, NULL), READER_FAILED);
	assert_contains(reader.failure, "No such file");
}

TEST(a_ledger_sums_the_claims_of_others_until_they_lapse)
{
	AUTO_CLOSE int fd = child_buffer(""), first_fd = reopen(fd, O_RDWR), second_fd = reopen(fd, O_RDWR);
	struct ledger ours = { .fd = fd, .first_offset = 1, .slot_count = 2, .slot_length = 100 };
	struct ledger first = ours, second = ours;
	first.fd = first_fd;
	second.fd = second_fd;
	struct claim shrinking = { 0 };
	assert_int_equal(ledger_set_claim(first, &shrinking, 50), 0);
	assert_int_equal(ledger_set_claim(first, &shrinking, 30), 0);
	assert_int_equal(ledger_set_claim(second, &(struct claim){ 0 }, 7), 0);
	assert_int_equal(ledger_set_claim(ours, &(struct claim){ 0 }, 1), -EAGAIN);

	struct claim_totals sum;
	assert_int_equal(ledger_sum(ours, 10, &sum), 0);
	assert_int_equal(sum.total, 37);
	assert_int_equal(sum.capped_total, 17);
	fd_close(&second_fd);
	assert_int_equal(ledger_sum(first, 10, &sum), 0);
	assert_int_equal(sum.total, 0);
}

RUN(cmocka_unit_test(a_message_brings_its_texts_and_its_file_but_no_more_bytes_than_are_allowed),
    cmocka_unit_test(a_real_reader_tells_that_a_file_is_no_core),
    cmocka_unit_test(a_reader_that_cannot_be_started_fails_every_job_and_says_why),
    cmocka_unit_test(a_ledger_sums_the_claims_of_others_until_they_lapse))
