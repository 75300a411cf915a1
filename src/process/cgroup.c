/*
 * What a process's cgroup says of it. A container or a user may name the cgroups below its own, so the
 * outermost name that fits is the one that counts.
 */
#include "process/cgroup.h"

#include "base/io.h"
#include "base/object.h"
#include "base/text.h"

#define CONTAINER_ID_LENGTH 64
#define POD_UID_LENGTH 36
#define STATIC_POD_UID_LENGTH 32

/* The path in the hierarchy with this controller; "" names the unified one. */
static char *find_path(const char *text, const char *controller)
{
	AUTO_FREE char *lines = text_copy(text);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		char *controllers = strsep(&line, ":");
		for (const char *name; line && (name = strsep(&controllers, ","));)
			if (streq(name, controller))
				return text_copy(line);
	}
	return NULL;
}

static bool has(const json_t *record, const char *key)
{
	return *object_text(record, key);
}

static void describe_unit(const char *name, json_t *record)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	if (text_ends_with(name, ".slice") && !has(record, "unit"))
		object_set_text(record, "slice", name);
	FOREACH(suffix, suffixes) {
		if (!text_ends_with(name, *suffix) || has(record, "container_id"))
			continue;
		if (!has(record, "unit"))
			object_set_text(record, "unit", name + (*name == '_'));
		else if (text_after(object_text(record, "unit"), "user@") && !has(record, "user_unit"))
			object_set_text(record, "user_unit", name + (*name == '_'));
	}
}

/* "podUID" under the cgroupfs driver; "kubepods-CLASS-podUID.slice", with _ for -, under systemd's. */
static void describe_pod(const char *name, json_t *record)
{
	const char *start = text_after(name, "pod") ? name : strstr(name, "-pod");
	const char *uid = start ? strstr(start, "pod") + strlen("pod") : "";
	size_t length = strspn(uid, "0123456789abcdef-_");
	if ((length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH) || has(record, "pod_uid"))
		return;

	char *text = must(strndup(uid, length));
	for (char *underscore; (underscore = strchr(text, '_'));)
		*underscore = '-';
	object_give_text(record, "pod_uid", text);
}

static void describe_container(const char *name, const char *parent, json_t *record)
{
	static const char *const prefixes[][2] = {
		{ "docker-", "docker" },
		{ "libpod-", "podman" },
		{ "cri-containerd-", "containerd" },
		{ "crio-", "cri-o" },
		{ "nerdctl-", "containerd" },
		{ "cri-containerd:", "containerd" },
		{ "", NULL },
	};

	/* containerd writes "SLICE:cri-containerd:ID" when it and the kubelet use different drivers. */
	name = strstr(name, ":cri-containerd:") ? strchr(name, ':') + 1 : name;
	FOREACH(prefix, prefixes) {
		const char *id = text_after(name, (*prefix)[0]);
		if (!id || strspn(id, "0123456789abcdef") != CONTAINER_ID_LENGTH ||
		    (id[CONTAINER_ID_LENGTH] && !streq(id + CONTAINER_ID_LENGTH, ".scope")))
			continue;
		object_give_text(record, "container_id", must(strndup(id, CONTAINER_ID_LENGTH)));
		const char *by_parent = streq(parent, "docker") ? "docker" : "containerd";
		object_set_text(record, "runtime", (*prefix)[1] ?: by_parent);
		return;
	}
}

void cgroup_describe(const char *text, json_t *record)
{
	static const char *const hierarchies[] = { "", "name=systemd", "pids", "memory" };

	AUTO_FREE char *path = NULL;
	FOREACH(hierarchy, hierarchies)
		if (!path || streq(path, "/")) {
			char *found = find_path(text, *hierarchy);
			free(found ? path : NULL);
			path = found ?: path;
		}
	object_set_text(record, "cgroup", path);

	bool in_kubelet = false;
	const char *parent = "";
	for (char *rest = path, *name; (name = strsep(&rest, "/")) && !has(record, "container_id"); parent = name) {
		/* Below a unit, whoever runs the unit chooses the names; only the runtime's own is trusted. */
		if (!has(record, "unit") || object_is(record, "unit", "containerd.service"))
			in_kubelet |= strstr(name, "kubepods") != NULL;
		if (in_kubelet)
			describe_pod(name, record);
		describe_unit(name, record);
		describe_container(name, parent, record);
	}
}

static uint64_t read_number(int dir_fd, const char *folder, const char *name)
{
	AUTO_FREE char *path = text_format("%s/%s", folder, name), *line = read_line_at(dir_fd, path);
	uint64_t number = UNLIMITED;
	text_to_number(line ?: "", &number);
	return number;
}

uint64_t cgroup_memory_room(const char *text, int cgroup_root_fd)
{
	AUTO_FREE char *legacy = find_path(text, "memory"), *unified = find_path(text, "");
	AUTO_FREE char *folder = legacy ? text_format("./memory%s", legacy) : text_format(".%s", unified ?: "");
	uint64_t room = UNLIMITED;

	for (char *end = folder + strlen(folder); end; end = strrchr(folder, '/')) {
		*end = '\0';
		uint64_t limit = read_number(cgroup_root_fd, folder, legacy ? "memory.limit_in_bytes" : "memory.max");
		uint64_t used =
			read_number(cgroup_root_fd, folder, legacy ? "memory.usage_in_bytes" : "memory.current");
		if (limit != UNLIMITED)
			room = MIN(room, sub_or_zero(limit, used));
	}
	return room;
}
