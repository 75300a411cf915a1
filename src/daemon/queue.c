/* Whoever has waited longest since their last turn goes next. Within a service, crashes go in the order they came. */
#include "daemon/queue.h"

enum {
	ITEM_DUE,
	ITEM_USER,
	ITEM_SERVICE
};

static const char *item_text(const json_t *item, size_t index)
{
	return json_string_value(json_array_get(item, index));
}

void queue_init(struct queue *queue)
{
	*queue = (struct queue){ .waiting = must(json_object()),
		                 .tried = must(json_object()),
		                 .turns = must(json_object()) };
}

void queue_set(struct queue *queue, const char *id, const struct record *record, uint64_t due_usec)
{
	if (due_usec == NEVER) {
		json_object_del(queue->waiting, id);
		if (json_object_size(queue->waiting) == 0)
			json_object_clear(queue->turns);
		return;
	}

	AUTO_FREE char *service = record_service(record);
	json_t *item = json_pack("[Ioo]", (json_int_t)due_usec, json_sprintf("%" PRIu64, record->uid),
	                         json_sprintf("%" PRIu64 " %" PRIx64, record->uid, hash_text(service)));
	json_object_set_new_nocheck(queue->waiting, id, must(item));
}

struct queue_entry queue_next(struct queue *queue, uint64_t now_usec,
                              bool (*accepts)(struct queue_entry entry, const void *context), const void *context,
                              uint64_t *next_usec)
{
	struct queue_entry best = { 0 };
	uint64_t best_user_turn = NEVER, best_service_turn = NEVER;
	const char *id;
	json_t *item;
	json_object_foreach(queue->waiting, id, item) {
		struct queue_entry entry = {
			.id = id,
			.due_usec = json_integer_value(json_array_get(item, ITEM_DUE)),
			.service = item_text(item, ITEM_SERVICE),
		};
		if (entry.due_usec > now_usec) {
			*next_usec = MIN(*next_usec, entry.due_usec);
			continue;
		}
		if (streq(entry.service, best.service))
			continue;

		uint64_t user_turn = object_number(queue->turns, item_text(item, ITEM_USER), 0);
		uint64_t service_turn = object_number(queue->turns, entry.service, 0);
		bool is_sooner =
			user_turn < best_user_turn || (user_turn == best_user_turn && service_turn < best_service_turn);
		if (is_sooner && accepts(entry, context)) {
			best = entry;
			best_user_turn = user_turn;
			best_service_turn = service_turn;
		}
	}
	return best;
}

void queue_take_turn(struct queue *queue, const char *id, uint64_t now_usec)
{
	const json_t *item = json_object_get(queue->waiting, id);
	queue->turn_count++;
	object_set_number(queue->turns, item_text(item, ITEM_USER), queue->turn_count);
	object_set_number(queue->turns, item_text(item, ITEM_SERVICE), queue->turn_count);
	object_set_number(queue->tried, id, now_usec);
}

void queue_free(struct queue *queue)
{
	json_decref(queue->waiting);
	json_decref(queue->tried);
	json_decref(queue->turns);
}
