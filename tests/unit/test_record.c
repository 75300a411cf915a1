#include "base/json.h"
#include "crash/fields.h"
#include "crash/json.h"
#include "unit.h"

/* Written with ' for ". */
static char *json_text(const char *text)
{
	char *copy = text_copy(text);
	for (char *quote; (quote = strchr(copy, '\''));)
		*quote = '"';
	return copy;
}

static struct record *parse(const char *text)
{
	AUTO_FREE char *json = json_text(text);
	struct record *record = NULL;
	assert_int_equal(record_parse(json, strlen(json), "x", RECORD_WHOLE, &record), 0);
	return record;
}

/* Every value of part is in whole, at any depth. */
static bool is_contained(json_t *part, const json_t *whole)
{
	const char *key;
	size_t index;
	json_t *value;
	json_object_foreach(part, key, value)
		if (!is_contained(value, json_object_get(whole, key)))
			return false;
	json_array_foreach(part, index, value)
		if (!is_contained(value, json_array_get(whole, index)))
			return false;
	if (json_is_object(part) || json_is_array(part))
		return whole && json_typeof(whole) == json_typeof(part);
	return json_equal(part, whole);
}

static void assert_written(const struct record *record, const char *expected)
{
	AUTO_FREE char *text = record_format(record, RECORD_FOR_STORE), *wanted = json_text(expected);
	AUTO_JSON json_t *whole = json_loads(text, 0, NULL), *part = must(json_loads(wanted, 0, NULL));
	if (!is_contained(part, whole))
		fail_msg("%s lacks some of %s", text, wanted);
}

TEST(fields_of_a_later_version_survive_at_any_depth)
{
	static const char text[] = "{'format':1,'id':'x','novel':[1,{'a':null}],'outcome':'vaporised',"
				   "'steps':{'trace':{'state':'paused','by':'me'},'index':{'state':'done'}},"
				   "'hooks':{'page':{'state':'done','took':3}},'upload':{'parts':2},"
				   "'binaries':[{'path':'/a','sha':'00','package':{'name':'a','os':'debian'}}]}";
	AUTO_RECORD struct record *record = parse(text);
	assert_int_equal(record->outcome, OUTCOME_UNKNOWN);
	assert_string_equal(record->binaries.items[0].package.name, "a");
	record->pinned = true;

	AUTO_RECORD struct record *copy = record_copy(record);
	assert_written(copy, text);
	assert_written(copy, "{'pinned':true}");
}

TEST(a_value_of_the_wrong_type_is_not_used_and_not_lost)
{
	static const char text[] =
		"{'format':1,'id':'x','time':'soon','pid':-1,'uid':'0','comm':7,'steps':[],'frames':3}";
	AUTO_RECORD struct record *record = parse(text);
	assert_true(record->time_usec == UNKNOWN && record->pid == UNKNOWN && record->uid == UNKNOWN);
	assert_null(record->process.comm);
	assert_written(record, text);
	record->pid = 7;
	assert_written(record, "{'pid':7}");
}

TEST(each_type_of_field_is_read_and_written_alike)
{
	static const char text[] =
		"{'format':1,'id':'x','time':'1970-01-02T00:00:00Z','signal_code':-6,'pinned':false,"
		"'fault_address':'0x0','comm':'a\\\\xff','trace':'\\\\x1b','frames':[],'captured_as':'complete',"
		"'binaries':[{'memory':'1000-2000','file':null}],'reason':null,'released_early':false}";
	AUTO_RECORD struct record *record = parse(text);
	assert_true(record->time_usec == DAY && record->signal_code == -6 && record->fault_address == 0);
	assert_string_equal(record->process.comm, "a\xff");
	assert_int_equal(record->binaries.items[0].memory.end, 0x2000);
	assert_written(record, text);
}

TEST(a_damaged_or_newer_record_is_refused)
{
	static const struct {
		const char *text;
		int error;
	} cases[] = {
		{ "{'format':2,'id':'x'}", -EPROTONOSUPPORT },
		{ "{'format':1,'id':'y'}", -EBADMSG },
		{ "{'id':'x'}", -EBADMSG },
		{ "{'format':1,", -EBADMSG },
	};
	FOREACH(each, cases) {
		AUTO_FREE char *json = json_text(each->text);
		assert_int_equal(record_parse(json, strlen(json), "x", RECORD_WHOLE, &(struct record *){ NULL }),
		                 each->error);
	}
}

static void assert_documented(const char *page, const struct field *fields)
{
	for (const struct field *field = fields; field->name; field++) {
		AUTO_FREE char *quoted = text_format("`%s`", field->name);
		if (!strstr(page, quoted))
			fail_msg("docs/store.md lacks %s", quoted);
		if (field->fields)
			assert_documented(page, field->fields);
	}
}

TEST(the_docs_name_every_field)
{
	AUTO_FREE char *page = NULL;
	assert_true(read_text_at(AT_FDCWD, "docs/store.md", MIB, &page) > 0);
	assert_documented(page ?: "", record_fields);
}

RUN(cmocka_unit_test(fields_of_a_later_version_survive_at_any_depth),
    cmocka_unit_test(a_value_of_the_wrong_type_is_not_used_and_not_lost),
    cmocka_unit_test(each_type_of_field_is_read_and_written_alike),
    cmocka_unit_test(a_damaged_or_newer_record_is_refused), cmocka_unit_test(the_docs_name_every_field))
