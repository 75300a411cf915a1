/* Every field of a record, in the order in which it is written. docs/store.md says what each means. */
#include "crash/fields.h"

#include <ctype.h>
#include <stddef.h>

#include "base/json.h"

#define ALWAYS FIELD_ALWAYS
#define JOURNAL FIELD_IN_JOURNAL
#define COREDUMP FIELD_IN_COREDUMP
#define ANSWER FIELD_OF_ANSWER
#define TRACE FIELD_OF_TRACE

#define FIELD(owner, json_name, field_type, member)                                                \
	.name = (json_name), .type = FIELD_##field_type, .offset = offsetof(struct owner, member), \
	.bytes = sizeof((struct owner){ 0 }.member)

const struct field package_fields[] = {
	{ FIELD(package, "name", TEXT, name) },
	{ FIELD(package, "version", TEXT, version) },
	{ 0 },
};

const struct field binary_fields[] = {
	{ FIELD(binary, "path", BYTES, path), .flags = ALWAYS },
	{ FIELD(binary, "memory", RANGE, memory) },
	{ FIELD(binary, "file", BYTES, file), .flags = ALWAYS },
	{ FIELD(binary, "error", BYTES, error) },
	{ FIELD(binary, "skip_path", FLAG, skip_path) },
	{ FIELD(binary, "build_id", BYTES, build_id) },
	{ FIELD(binary, "split_files", TEXTS, split_files), .item_bytes = sizeof(char *) },
	{ FIELD(binary, "package", OBJECT, package), .fields = package_fields },
	{ 0 },
};

static const struct field value_fields[] = {
	{ FIELD(value, "frame", NUMBER, frame) },
	{ FIELD(value, "function", BYTES, function) },
	{ FIELD(value, "name", BYTES, name) },
	{ FIELD(value, "value", BYTES, value) },
	{ 0 },
};

static const struct field frame_fields[] = {
	{ FIELD(stored_frame, "address", ADDRESS, address) },
	{ FIELD(stored_frame, "module", BYTES, module) },
	{ FIELD(stored_frame, "function", BYTES, function) },
	{ FIELD(stored_frame, "file", BYTES, file) },
	{ FIELD(stored_frame, "line", NUMBER, line) },
	{ FIELD(stored_frame, "own", FLAG, own) },
	{ FIELD(stored_frame, "in_signature", FLAG, in_signature) },
	{ 0 },
};

const struct field activity_fields[] = {
	{ FIELD(activity, "tid", NUMBER, tid) },
	{ FIELD(activity, "goroutines", NUMBER, goroutine_count) },
	{ FIELD(activity, "state", CHOICE, state), .choices = thread_state_names },
	{ FIELD(activity, "function", BYTES, function) },
	{ FIELD(activity, "location", BYTES, location) },
	{ FIELD(activity, "doing", BYTES, doing) },
	{ FIELD(activity, "awaited", BYTES, awaited) },
	{ FIELD(activity, "holder_pid", NUMBER, holder_pid) },
	{ FIELD(activity, "holder_tid", NUMBER, holder_tid) },
	{ FIELD(activity, "for_lock", FLAG, is_for_lock) },
	{ FIELD(activity, "timed", FLAG, is_timed) },
	{ 0 },
};

static const struct field thread_name_fields[] = {
	{ FIELD(thread_name, "tid", NUMBER, tid) },
	{ FIELD(thread_name, "name", BYTES, name) },
	{ 0 },
};

static const struct field step_fields[] = {
	{ FIELD(task, "state", CHOICE, state), .choices = task_state_names },
	{ FIELD(task, "attempts", NUMBER, attempts) },
	{ FIELD(task, "error", BYTES, error), .flags = FIELD_ALWAYS_ONCE_DONE },
	{ FIELD(task, "awaits_room_bytes", NUMBER, awaits_room_bytes) },
	{ 0 },
};

const struct field delivery_fields[] = {
	{ FIELD(task, "state", CHOICE, state), .choices = task_state_names },
	{ FIELD(task, "attempts", NUMBER, attempts) },
	{ FIELD(task, "next_usec", NUMBER, next_usec), .flags = FIELD_ALWAYS_ONCE_DONE },
	{ FIELD(task, "time", TIME, done_usec) },
	{ FIELD(task, "error", BYTES, error), .flags = FIELD_ALWAYS_ONCE_DONE },
	{ FIELD(task, "address", BYTES, address) },
	{ FIELD(task, "record_only", FLAG, record_only) },
	{ FIELD(task, "thinned", FLAG, thinned) },
	{ 0 },
};

static const struct field steps_fields[] = {
	{ FIELD(steps, "trace", OBJECT, trace), .fields = step_fields },
	{ FIELD(steps, "retrace", OBJECT, retrace), .fields = step_fields },
	{ FIELD(steps, "symbols", OBJECT, symbols), .fields = delivery_fields },
	{ FIELD(steps, "preview", OBJECT, preview), .fields = step_fields },
	{ FIELD(steps, "compress", OBJECT, compress), .fields = step_fields },
	{ FIELD(steps, "announce", OBJECT, announce), .fields = step_fields },
	{ 0 },
};

const struct field record_fields[] = {
	{ FIELD(record, "format", NUMBER, format), .flags = ALWAYS },
	{ FIELD(record, "id", BYTES, id), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "time", TIME, time_usec), .flags = ALWAYS },
	{ FIELD(record, "pid", NUMBER, pid), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "uid", NUMBER, uid), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "gid", NUMBER, gid), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "signal", NUMBER, signal), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "comm", BYTES, process.comm), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "exe", BYTES, process.exe), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "cmdline", BYTES, process.cmdline), .flags = ALWAYS | COREDUMP },
	{ FIELD(record, "unit", BYTES, cgroup.unit), .flags = ALWAYS | JOURNAL | COREDUMP },
	{ FIELD(record, "cgroup", BYTES, cgroup.path), .flags = ALWAYS | COREDUMP },
	{ FIELD(record, "hostname", BYTES, hostname), .flags = ALWAYS | COREDUMP },
	{ FIELD(record, "boot_id", BYTES, boot_id), .flags = ALWAYS },
	{ FIELD(record, "outcome", CHOICE, outcome), .flags = ALWAYS | JOURNAL, .choices = outcome_names },
	{ FIELD(record, "reason", BYTES, reason), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "core", BYTES, core), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "stacks", BYTES, stacks), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "core_bytes", NUMBER, core_bytes), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "disk_bytes", NUMBER, disk_bytes), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "method", BYTES, method), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "hold_usec", NUMBER, hold_usec), .flags = ALWAYS | JOURNAL },
	{ FIELD(record, "released_early", FLAG, released_early), .flags = ALWAYS },
	{ FIELD(record, "signature", BYTES, signature), .flags = ALWAYS | JOURNAL | ANSWER },

	{ FIELD(record, "kind", CHOICE, kind), .choices = kind_names, .flags = JOURNAL },
	{ FIELD(record, "program", BYTES, identity.program), .flags = JOURNAL },
	{ FIELD(record, "service", BYTES, identity.service), .flags = JOURNAL },
	{ FIELD(record, "received_usec", NUMBER, received_usec) },
	{ FIELD(record, "boottime_usec", NUMBER, boottime_usec) },
	{ FIELD(record, "dumpable", NUMBER, dumpable), .flags = ALWAYS | COREDUMP },
	{ FIELD(record, "access", CHOICE, access), .choices = access_names },
	{ FIELD(record, "core_limit", NUMBER, core_limit_bytes), .flags = ALWAYS },
	{ FIELD(record, "cwd", BYTES, process.cwd), .flags = COREDUMP },
	{ FIELD(record, "thread", BYTES, process.thread) },
	{ FIELD(record, "slice", BYTES, cgroup.slice), .flags = COREDUMP },
	{ FIELD(record, "user_unit", BYTES, cgroup.user_unit), .flags = COREDUMP },
	{ FIELD(record, "architecture", BYTES, architecture) },
	{ FIELD(record, "signal_code", SIGNED, signal_code) },
	{ FIELD(record, "fault_address", ADDRESS, fault_address), .flags = ANSWER },
	{ FIELD(record, "mapped_file_bytes", NUMBER, mapped_file_bytes) },
	{ FIELD(record, "tid", NUMBER, tid), .flags = COREDUMP },
	{ FIELD(record, "stderr_is_socket", FLAG, stderr_is_socket) },

	{ FIELD(record, "cause", BYTES, cause), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "message", BYTES, message), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "location", BYTES, location), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "original_signal", NUMBER, original_signal), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "sender_pid", NUMBER, sender.pid), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "sender_uid", NUMBER, sender.uid), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "sender_comm", BYTES, sender.comm), .flags = JOURNAL },
	{ FIELD(record, "hs_err", BYTES, hs_err) },
	{ FIELD(record, "novelty", CHOICE, novelty), .flags = JOURNAL, .choices = novelty_names },
	{ FIELD(record, "signature_version", NUMBER, signature_version), .flags = ANSWER },
	{ FIELD(record, "answer_version", NUMBER, answer_version), .flags = ANSWER },
	{ FIELD(record, "last_output_shared", FLAG, last_output_shared), .flags = TRACE },
	{ FIELD(record, "previous_signature", BYTES, previous_signature), .flags = ANSWER },
	{ FIELD(record, "bare_signature", BYTES, bare_signature), .flags = ANSWER },
	{ FIELD(record, "code_ids", TEXTS, code_ids), .flags = TRACE, .item_bytes = sizeof(char *) },
	{ FIELD(record, "build_id", BYTES, build_id), .flags = TRACE },
	{ FIELD(record, "script_id", BYTES, script_id), .flags = TRACE },
	{ FIELD(record, "missing_symbols", TEXTS, missing_symbols), .flags = TRACE, .item_bytes = sizeof(char *) },
	{ FIELD(record, "symbols_error", BYTES, symbols_error), .flags = TRACE },
	{ FIELD(record, "package", BYTES, package), .flags = JOURNAL | ANSWER },
	{ FIELD(record, "version", BYTES, version), .flags = JOURNAL | ANSWER },

	{ FIELD(record, "threads", NUMBER, state.threads) },
	{ FIELD(record, "uptime_usec", NUMBER, state.uptime_usec) },
	{ FIELD(record, "rss_bytes", NUMBER, state.rss_bytes) },
	{ FIELD(record, "memory_limit_bytes", NUMBER, state.memory_limit_bytes) },
	{ FIELD(record, "open_files", NUMBER, state.open_files) },
	{ FIELD(record, "open_files_limit", NUMBER, state.open_files_limit) },

	{ FIELD(record, "inner_pid", NUMBER, process.inner_pid) },
	{ FIELD(record, "runtime", BYTES, cgroup.runtime) },
	{ FIELD(record, "container_id", BYTES, cgroup.container_id), .flags = JOURNAL },
	{ FIELD(record, "container_unit", BYTES, cgroup.container_unit) },
	{ FIELD(record, "rootless", FLAG, cgroup.is_rootless) },
	{ FIELD(record, "pod_uid", BYTES, cgroup.pod_uid) },
	{ FIELD(record, "namespace", BYTES, pod.namespace), .flags = JOURNAL | TRACE },
	{ FIELD(record, "pod", BYTES, pod.name), .flags = JOURNAL | TRACE },
	{ FIELD(record, "container", BYTES, pod.container), .flags = JOURNAL | TRACE },

	{ FIELD(record, "rule", BYTES, rule) },
	{ FIELD(record, "not_direct", BYTES, not_direct) },
	{ FIELD(record, "not_early", BYTES, not_early) },
	{ FIELD(record, "reader_error", BYTES, reader_error), .flags = JOURNAL },
	{ FIELD(record, "missing_bytes", NUMBER, missing_bytes) },
	{ FIELD(record, "oom_kills", NUMBER, oom_kills) },
	{ FIELD(record, "excluded", TEXTS, excluded), .item_bytes = sizeof(char *) },
	{ FIELD(record, "oom_unshielded", FLAG, oom_unshielded) },
	{ FIELD(record, "through_memory", FLAG, through_memory) },
	{ FIELD(record, "uncounted", FLAG, uncounted) },
	{ FIELD(record, "pinned", FLAG, pinned), .flags = FIELD_STAYS },
	{ FIELD(record, "past_burst", FLAG, past_burst) },
	{ FIELD(record, "evicted", FLAG, evicted) },
	{ FIELD(record, "redacted", FLAG, redacted) },
	{ FIELD(record, "imported", TIME, imported_usec) },
	{ FIELD(record, "imported_from", BYTES, imported_from) },
	{ FIELD(record, "imported_boot_id", BYTES, imported_boot_id) },
	{ FIELD(record, "import_hash", BYTES, import_hash) },
	{ FIELD(record, "captured_as", CHOICE, captured_as), .choices = outcome_names },

	{ FIELD(record, "frames", TEXTS, frames), .flags = ANSWER, .item_bytes = sizeof(char *) },
	{ FIELD(record, "binaries_by_path", FLAG, binaries_by_path), .flags = TRACE },
	{ FIELD(record, "steps", OBJECT, steps), .fields = steps_fields },
	{ FIELD(record, "hooks", HOOKS, hooks), .fields = delivery_fields, .item_bytes = sizeof(struct task) },
	{ FIELD(record, "upload", OBJECT, upload), .fields = delivery_fields },
	{ FIELD(record, "sentry", OBJECT, sentry), .fields = delivery_fields },
	{ FIELD(record, "binaries", LIST, binaries), .flags = FIELD_BULKY | TRACE, .fields = binary_fields,
	  .item_bytes = sizeof(struct binary) },
	{ FIELD(record, "debug_files", LIST, debug_files), .flags = FIELD_BULKY, .fields = binary_fields,
	  .item_bytes = sizeof(struct binary) },
	{ FIELD(record, "trace", TEXT, trace), .flags = FIELD_BULKY | ANSWER },
	{ FIELD(record, "overview", TEXT, overview), .flags = FIELD_BULKY | ANSWER },
	{ FIELD(record, "stack", LIST, stack), .flags = FIELD_BULKY | ANSWER, .fields = frame_fields,
	  .item_bytes = sizeof(struct stored_frame) },
	{ FIELD(record, "values", LIST, values), .flags = FIELD_BULKY | ANSWER, .fields = value_fields,
	  .item_bytes = sizeof(struct value) },
	{ FIELD(record, "thread_names", LIST, thread_names), .flags = FIELD_BULKY, .fields = thread_name_fields,
	  .item_bytes = sizeof(struct thread_name) },
	{ FIELD(record, "activities", LIST, activities), .flags = FIELD_BULKY | ANSWER, .fields = activity_fields,
	  .item_bytes = sizeof(struct activity) },
	{ FIELD(record, "open_fds", BYTES, proc.open_fds), .flags = FIELD_BULKY | COREDUMP },
	{ FIELD(record, "proc_status", BYTES, proc.status), .flags = FIELD_BULKY | COREDUMP },
	{ FIELD(record, "proc_limits", BYTES, proc.limits), .flags = FIELD_BULKY | COREDUMP },
	{ FIELD(record, "proc_maps", BYTES, proc.maps), .flags = FIELD_BULKY | COREDUMP },
	{ FIELD(record, "last_output", BYTES, last_output), .flags = FIELD_BULKY | TRACE },
	{ 0 },
};

void fields_init(const struct field *fields, void *owner)
{
	for (const struct field *field = fields; field->name; field++) {
		void *place = field_place(field, owner);
		if (field->type == FIELD_NUMBER || field->type == FIELD_TIME || field->type == FIELD_ADDRESS)
			*(uint64_t *)place = UNKNOWN;
		else if (field->type == FIELD_SIGNED)
			*(int64_t *)place = NO_SIGNAL_CODE;
		else if (field->type == FIELD_OBJECT)
			fields_init(field->fields, place);
	}
}

static void list_free(const struct field *field, struct any_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		void *item = list_item(field, list, i);
		if (field->type == FIELD_HOOKS)
			free(((struct task *)item)->name);
		if (field->type == FIELD_TEXTS)
			free(*(char **)item);
		else
			fields_free(field->fields, item);
	}
	free(list->items);
}

void fields_free(const struct field *fields, void *owner)
{
	json_decref(*(json_t **)owner); /* "unknown" */
	for (const struct field *field = fields; field->name; field++) {
		void *place = field_place(field, owner);
		if (field->type == FIELD_BYTES || field->type == FIELD_TEXT)
			free(*(char **)place);
		else if (field->type == FIELD_OBJECT)
			fields_free(field->fields, place);
		else if (field->item_bytes > 0)
			list_free(field, place);
	}
}

static void list_copy(const struct field *field, struct any_list *list)
{
	struct any_list original = TAKE(*list, ((struct any_list){ .is_present = list->is_present }));
	for (size_t i = 0; i < original.count; i++) {
		list->items = array_grow(list->items, list->count, field->item_bytes);
		void *item = memcpy(list_item(field, list, list->count++), list_item(field, &original, i),
		                    field->item_bytes);
		if (field->type == FIELD_HOOKS)
			((struct task *)item)->name = text_copy(((struct task *)item)->name);
		if (field->type == FIELD_TEXTS)
			*(char **)item = text_copy(*(char **)item);
		else
			fields_unshare(field->fields, item);
	}
}

void fields_unshare(const struct field *fields, void *owner)
{
	*(json_t **)owner = json_deep_copy(*(json_t **)owner); /* "unknown" */
	for (const struct field *field = fields; field->name; field++) {
		void *place = field_place(field, owner);
		if (field->type == FIELD_BYTES || field->type == FIELD_TEXT)
			*(char **)place = text_copy_or_null(*(char **)place);
		else if (field->type == FIELD_OBJECT)
			fields_unshare(field->fields, place);
		else if (field->item_bytes > 0)
			list_copy(field, place);
	}
}

/* NULL if it is not set. */
static char *journal_value(const struct field *field, const void *place)
{
	if (field->type == FIELD_NUMBER && *(const uint64_t *)place != UNKNOWN)
		return text_format("%" PRIu64, *(const uint64_t *)place);
	if (field->type == FIELD_CHOICE && *(const unsigned *)place != 0)
		return text_copy(field->choices[*(const unsigned *)place]);
	if (field->type == FIELD_BYTES && *(char *const *)place)
		return text_escape(*(char *const *)place);
	return NULL;
}

void record_add_journal_fields(const struct record *record, enum field_flags flag, const char *prefix,
                               struct text_list *list)
{
	for (const struct field *field = record_fields; field->name; field++) {
		if (!(field->flags & flag))
			continue;
		AUTO_FREE char *value = journal_value(field, field_place(field, record));
		AUTO_FREE char *name = text_copy(field->name);
		for (char *letter = name; *letter; letter++)
			*letter = toupper((unsigned char)*letter);
		if (value)
			text_list_add(list, "%s%s=%s", prefix, name, value);
	}
}

void records_swap_fields(struct record *a, struct record *b, unsigned flags)
{
	for (const struct field *field = record_fields; field->name; field++) {
		char *of_a = field_place(field, a), *of_b = field_place(field, b);
		for (size_t i = 0; (field->flags & flags) && i < field->bytes; i++)
			SWAP(of_a[i], of_b[i]);
	}
}
