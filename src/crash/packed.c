/*
 * Each field but the bulky ones, in the order of the tables, and then the files of the binaries. A text or a list
 * starts with a count. Fields that this version does not know are left out.
 */
#include "crash/packed.h"

#include "crash/fields.h"

/* To be raised when this file changes what it writes. */
#define PACKING_VERSION 1
#define ABSENT UINT32_MAX

struct unpacking {
	const char *next, *end;
	bool is_short;
};

static uint64_t hash_fields(uint64_t hash, const struct field *fields)
{
	for (const struct field *field = fields; field && field->name; field++) {
		hash = hash_bytes(hash, field->name, strlen(field->name));
		hash = hash_bytes(hash, &field->type, sizeof(field->type));
		for (const char *const *choice = field->choices; choice && *choice; choice++)
			hash = hash_bytes(hash, *choice, strlen(*choice));
		hash = hash_fields(hash, field->fields);
	}
	return hash;
}

uint64_t packed_layout(void)
{
	return hash_fields(HASH_START + PACKING_VERSION, record_fields);
}

/* 0 for a field that is more than its own bytes. */
static size_t plain_bytes(const struct field *field)
{
	switch (field->type) {
	case FIELD_NUMBER:
	case FIELD_SIGNED:
	case FIELD_TIME:
	case FIELD_ADDRESS:
		return sizeof(uint64_t);
	case FIELD_RANGE:
		return sizeof(struct range);
	case FIELD_FLAG:
		return sizeof(bool);
	case FIELD_CHOICE:
		return sizeof(unsigned);
	default:
		return 0;
	}
}

static void put_count(FILE *out, uint32_t count)
{
	fwrite(&count, sizeof(count), 1, out);
}

static void put_text(FILE *out, const char *text)
{
	if (!text) {
		put_count(out, ABSENT);
		return;
	}
	put_count(out, strlen(text));
	fputs(text, out);
}

static void put_fields(FILE *out, const struct field *fields, const void *owner);

static void put_list(FILE *out, const struct field *field, const struct any_list *list)
{
	put_count(out, list->count);
	for (size_t i = 0; i < list->count; i++) {
		const void *item = list_item(field, list, i);
		if (field->type == FIELD_HOOKS)
			put_text(out, ((const struct task *)item)->name);
		if (field->type == FIELD_TEXTS)
			put_text(out, *(char *const *)item);
		else
			put_fields(out, field->fields, item);
	}
}

static void put_fields(FILE *out, const struct field *fields, const void *owner)
{
	for (const struct field *field = fields; field->name && !(field->flags & FIELD_BULKY); field++) {
		const void *place = field_place(field, owner);
		if (plain_bytes(field) > 0)
			fwrite(place, plain_bytes(field), 1, out);
		else if (field->type == FIELD_OBJECT)
			put_fields(out, field->fields, place);
		else if (field->item_bytes > 0)
			put_list(out, field, place);
		else
			put_text(out, *(char *const *)place);
	}
}

void record_pack(const struct record *record, FILE *out)
{
	put_fields(out, record_fields, record);
	put_count(out, record->binaries.count);
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		put_text(out, binary->file);
}

/* Gives the next bytes, or NULL. */
static const char *take(struct unpacking *in, size_t length)
{
	if (length > (size_t)(in->end - in->next))
		in->is_short = true;
	if (in->is_short)
		return NULL;
	in->next += length;
	return in->next - length;
}

static void take_into(struct unpacking *in, void *place, size_t length)
{
	const char *bytes = take(in, length);
	if (bytes)
		memcpy(place, bytes, length);
}

static uint32_t take_count(struct unpacking *in)
{
	uint32_t count = 0;
	take_into(in, &count, sizeof(count));
	return count;
}

static char *take_text(struct unpacking *in)
{
	uint32_t length = take_count(in);
	if (length == ABSENT)
		return NULL;
	return must(strndup(take(in, length) ?: "", length));
}

/* A choice is used as an index, and a flag must be 0 or 1, whatever the file says. */
static void take_plain(struct unpacking *in, const struct field *field, void *place)
{
	take_into(in, place, plain_bytes(field));
	if (field->type == FIELD_FLAG)
		*(bool *)place = *(const uint8_t *)place != 0;
	for (unsigned i = 1; field->type == FIELD_CHOICE && i <= *(const unsigned *)place; i++)
		if (!field->choices[i])
			*(unsigned *)place = 0;
}

static void take_fields(struct unpacking *in, const struct field *fields, void *owner);

static void take_list(struct unpacking *in, const struct field *field, struct any_list *list)
{
	for (uint32_t left = take_count(in); left > 0 && !in->is_short; left--) {
		list->items = array_grow(list->items, list->count, field->item_bytes);
		void *item = list_item(field, list, list->count++);
		if (field->type == FIELD_HOOKS)
			((struct task *)item)->name = take_text(in);
		if (field->type == FIELD_TEXTS)
			*(char **)item = take_text(in);
		else
			take_fields(in, field->fields, item);
	}
}

static void take_fields(struct unpacking *in, const struct field *fields, void *owner)
{
	for (const struct field *field = fields; field->name && !(field->flags & FIELD_BULKY); field++) {
		void *place = field_place(field, owner);
		if (plain_bytes(field) > 0)
			take_plain(in, field, place);
		else if (field->type == FIELD_OBJECT)
			take_fields(in, field->fields, place);
		else if (field->item_bytes > 0)
			take_list(in, field, place);
		else
			*(char **)place = take_text(in);
	}
}

struct record *record_unpack(const char *bytes, size_t length, enum record_part part)
{
	struct unpacking in = { .next = bytes, .end = bytes + length };
	AUTO_RECORD struct record *record = must(calloc(1, sizeof(*record)));
	record->is_brief = true;
	take_fields(&in, record_fields, record);
	for (uint32_t left = take_count(&in); part == RECORD_SUMMARY && left > 0 && !in.is_short; left--)
		APPEND(record->binaries.items, record->binaries.count)->file = take_text(&in);

	if (in.is_short || !record->id)
		return NULL;
	return TAKE(record, NULL);
}
