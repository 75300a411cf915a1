/*
 * Between a record and its JSON, by the tables of fields. Reading takes each value that it understands out of the JSON
 * object, and keeps what remains as "unknown". So a later version's field survives an edit, at any depth, and so does a
 * value of the wrong type.
 */
#include "crash/json.h"

#include "base/clock.h"
#include "base/json.h"
#include "crash/fields.h"

/*
 * Where the bulky fields start in the store. No string holds a raw line break, and only outer keys are indented
 * by one.
 */
#define BULK_START ",\n \"binaries\": "

#define TRACE_START ",\n \"trace\": "
/* A crash that has neither needs no binaries. */
#define NO_FILES "\n \"core\": null,\n \"stacks\": null,"

static void read_object(const struct field *fields, void *owner, json_t *object);
static json_t *write_object(const struct field *fields, const void *owner);

static bool read_time(const char *text, uint64_t *ret_usec)
{
	struct tm tm = { 0 };
	if (!strptime(text, "%Y-%m-%dT%H:%M:%S", &tm) || tm.tm_year < 70)
		return false;
	*ret_usec = timegm(&tm) * SEC;
	return true;
}

static bool read_choice(const char *const *choices, const char *text, unsigned *ret)
{
	for (unsigned i = 1; choices[i]; i++) {
		if (streq(text, choices[i])) {
			*ret = i;
			return true;
		}
	}
	return false;
}

static bool read_string(const struct field *field, void *place, const char *text)
{
	struct range range;
	switch (field->type) {
	case FIELD_TIME:
		return read_time(text, place);
	case FIELD_ADDRESS:
		return sscanf(text, "0x%" SCNx64, (uint64_t *)place) == 1;
	case FIELD_RANGE:
		if (sscanf(text, "%" SCNx64 "-%" SCNx64, &range.start, &range.end) != 2)
			return false;
		*(struct range *)place = range;
		return true;
	case FIELD_CHOICE:
		return read_choice(field->choices, text, place);
	case FIELD_BYTES:
		*(char **)place = text_unescape(text);
		return true;
	case FIELD_TEXT:
		*(char **)place = text_copy(text);
		return true;
	default:
		return false;
	}
}

static void *list_append(const struct field *field, struct any_list *list)
{
	list->items = array_grow(list->items, list->count, field->item_bytes);
	return list_item(field, list, list->count++);
}

static bool read_array(const struct field *field, struct any_list *list, json_t *array)
{
	size_t index;
	json_t *value;
	json_array_foreach(array, index, value) {
		if (field->type == FIELD_TEXTS && json_is_string(value))
			*(char **)list_append(field, list) = text_copy(json_string_value(value));
		else if (field->type == FIELD_LIST && json_is_object(value))
			read_object(field->fields, list_append(field, list), value);
	}
	list->is_present = true;
	return true;
}

static bool read_hooks(const struct field *field, struct any_list *list, json_t *object)
{
	const char *name;
	json_t *value;
	json_object_foreach(object, name, value) {
		if (!json_is_object(value))
			continue;
		struct task *hook = list_append(field, list);
		read_object(field->fields, hook, value);
		hook->name = text_copy(name);
	}
	return true;
}

/* False if the value is not of the field's type. */
static bool read_value(const struct field *field, void *place, json_t *value)
{
	if (json_is_string(value))
		return read_string(field, place, json_string_value(value));
	if (json_is_array(value) && (field->type == FIELD_TEXTS || field->type == FIELD_LIST))
		return read_array(field, place, value);
	if (json_is_object(value) && field->type == FIELD_HOOKS)
		return read_hooks(field, place, value);

	if (json_is_object(value) && field->type == FIELD_OBJECT)
		read_object(field->fields, place, value);
	else if (json_is_integer(value) && field->type == FIELD_NUMBER && json_integer_value(value) >= 0)
		*(uint64_t *)place = json_integer_value(value);
	else if (json_is_integer(value) && field->type == FIELD_SIGNED)
		*(int64_t *)place = json_integer_value(value);
	else if (json_is_boolean(value) && field->type == FIELD_FLAG)
		*(bool *)place = json_is_true(value);
	else
		return json_is_null(value) && (field->flags & (FIELD_ALWAYS | FIELD_ALWAYS_ONCE_DONE));
	return true;
}

static void read_object(const struct field *fields, void *owner, json_t *object)
{
	fields_init(fields, owner);
	for (const struct field *field = fields; field->name; field++) {
		json_t *value = json_object_get(object, field->name);
		if (!value || !read_value(field, field_place(field, owner), value))
			continue;
		if (field->flags & FIELD_STAYS)
			json_object_set_new(object, field->name, json_false());
		else
			json_object_del(object, field->name);
	}
	/* A copy, because the object keeps the large table that it has grown. */
	if (json_object_size(object) > 0)
		*(json_t **)owner = must(json_copy(object));
}

static json_t *write_text(const char *text)
{
	return json_string(text) ?: value_from_text(text);
}

static json_t *write_list(const struct field *field, const struct any_list *list)
{
	if (list->count == 0 && !list->is_present)
		return NULL;

	json_t *array = must(json_array());
	for (size_t i = 0; i < list->count; i++) {
		const void *item = list_item(field, list, i);
		if (field->type == FIELD_TEXTS)
			json_array_append_new(array, write_text(*(char *const *)item));
		else
			json_array_append_new(array, write_object(field->fields, item) ?: json_object());
	}
	return array;
}

static json_t *write_hooks(const struct field *field, const struct any_list *list)
{
	if (list->count == 0)
		return NULL;

	json_t *object = must(json_object());
	for (size_t i = 0; i < list->count; i++) {
		const struct task *hook = list_item(field, list, i);
		json_object_set_new(object, hook->name, write_object(field->fields, hook) ?: json_object());
	}
	return object;
}

static bool is_set(const struct field *field, const void *place)
{
	switch (field->type) {
	case FIELD_NUMBER:
	case FIELD_TIME:
	case FIELD_ADDRESS:
		return *(const uint64_t *)place != UNKNOWN;
	case FIELD_SIGNED:
		return *(const int64_t *)place != NO_SIGNAL_CODE;
	case FIELD_RANGE:
		return ((const struct range *)place)->end > 0;
	case FIELD_FLAG:
		return *(const bool *)place;
	case FIELD_CHOICE:
		return *(const unsigned *)place != 0;
	case FIELD_BYTES:
	case FIELD_TEXT:
		return *(char *const *)place;
	default:
		return true;
	}
}

/* NULL if it is not set. */
static json_t *write_value(const struct field *field, const void *place)
{
	if (!is_set(field, place))
		return NULL;

	const struct range *range = place;
	switch (field->type) {
	case FIELD_NUMBER:
		return value_from_number(*(const uint64_t *)place);
	case FIELD_SIGNED:
		return json_integer(*(const int64_t *)place);
	case FIELD_TIME:
		return json_string(time_label(*(const uint64_t *)place).text);
	case FIELD_ADDRESS:
		return json_sprintf("0x%" PRIx64, *(const uint64_t *)place);
	case FIELD_RANGE:
		return json_sprintf("%" PRIx64 "-%" PRIx64, range->start, range->end);
	case FIELD_FLAG:
		return json_true();
	case FIELD_CHOICE:
		return json_string(field->choices[*(const unsigned *)place]);
	case FIELD_BYTES:
		return value_from_text(*(char *const *)place);
	case FIELD_TEXT:
		return write_text(*(char *const *)place);
	case FIELD_OBJECT:
		return write_object(field->fields, place);
	case FIELD_HOOKS:
		return write_hooks(field, place);
	default:
		return write_list(field, place);
	}
}

static bool is_always_written(const struct field *field, const void *owner)
{
	if (field->flags & FIELD_ALWAYS_ONCE_DONE)
		return ((const struct task *)owner)->state == TASK_DONE;
	return field->flags & FIELD_ALWAYS;
}

/* Says whether it wrote anything but a placeholder. */
static bool write_field(const struct field *field, const void *owner, json_t *object)
{
	json_t *unknown = *(json_t *const *)owner;
	json_t *value = write_value(field, field_place(field, owner));
	if (!value)
		value = json_deep_copy(json_object_get(unknown, field->name));

	if (value)
		json_object_set_new(object, field->name, value);
	else if ((field->flags & FIELD_ALWAYS) && field->type == FIELD_FLAG)
		json_object_set_new(object, field->name, json_false());
	else if (is_always_written(field, owner))
		json_object_set_new(object, field->name, json_null());
	return value;
}

/* NULL if nothing in it is set. */
static json_t *write_object(const struct field *fields, const void *owner)
{
	json_t *unknown = *(json_t *const *)owner;
	AUTO_JSON json_t *object = must(json_object());
	bool has_content = unknown;

	const struct field *field = fields;
	for (; field->name && !(field->flags & FIELD_BULKY); field++)
		has_content |= write_field(field, owner, object);
	AUTO_JSON json_t *others = json_deep_copy(unknown);
	json_object_update_missing(object, others);
	for (; field->name; field++)
		has_content |= write_field(field, owner, object);

	if (!has_content)
		return NULL;
	return TAKE(object, NULL);
}

static struct record *read_record(json_t *object, bool is_brief)
{
	struct record *record = must(calloc(1, sizeof(*record)));
	read_object(record_fields, record, object);
	record->is_brief = is_brief;
	return record;
}

int record_parse(char *text, size_t length, const char *id, enum record_part part, struct record **ret)
{
	char *bulk = NULL;
	if (part != RECORD_WHOLE && text_ends_with(text, "\n}\n"))
		bulk = strstr(text, BULK_START);
	if (bulk && part == RECORD_SUMMARY && !strstr(text, NO_FILES))
		bulk = strstr(bulk, TRACE_START);
	if (bulk) {
		*bulk = '}';
		length = bulk + 1 - text;
	}

	AUTO_JSON json_t *object = json_loadb(text, length, 0, NULL);
	uint64_t format = object_number(object, "format", 0);
	if (format > RECORD_FORMAT)
		return -EPROTONOSUPPORT;
	if (format == 0)
		return -EBADMSG;

	/* Whoever wants a summary counts the files that a crash needs, of whatever kind. */
	if (part == RECORD_SUMMARY)
		json_array_extend(json_object_get(object, "binaries"), json_object_get(object, "debug_files"));
	AUTO_RECORD struct record *record = read_record(object, part != RECORD_WHOLE);
	if (!record->id || (id && !streq(record->id, id)))
		return -EBADMSG;
	*ret = TAKE(record, NULL);
	return 0;
}

char *record_format(const struct record *record, enum record_style style)
{
	static const size_t flags[] = {
		[RECORD_FOR_STORE] = JSON_INDENT(1),
		[RECORD_FOR_BUNDLE] = JSON_INDENT(2),
		[RECORD_FOR_HOOK] = JSON_COMPACT,
		[RECORD_FOR_LISTING] = JSON_ENSURE_ASCII,
		[RECORD_FOR_TERMINAL] = JSON_INDENT(2) | JSON_ENSURE_ASCII,
	};

	AUTO_JSON json_t *object = write_object(record_fields, record);
	return must(json_dumps(object, flags[style]));
}

void package_take(struct json_t *object, struct package *package)
{
	if (!json_is_object(object))
		return;
	fields_free(package_fields, package);
	*package = (struct package){ 0 };
	read_object(package_fields, package, object);
}
