/*
 * What a process's cgroup says of it. A container or a user may name the cgroups below its own, so the
 * outermost name that fits is the one that counts.
 */
#include "process/cgroup.h"

#include "base/io.h"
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

static void find_unit(const char *name, struct cgroup_names *names)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	/* systemd puts an underscore before a name that could be taken for one of the kernel's files. */
	const char *unit = text_after(name, "_") ?: name;
	if (text_ends_with(name, ".slice") && !names->unit)
		text_replace(&names->slice, name);
	FOREACH(suffix, suffixes) {
		if (!text_ends_with(name, *suffix))
			continue;
		if (!names->unit)
			names->unit = text_copy(unit);
		else if (text_after(names->unit, "user@") && !names->user_unit)
			names->user_unit = text_copy(unit);
	}
}

/* "podUID" under the cgroupfs driver; "kubepods-CLASS-podUID.slice", with _ for -, under systemd's. */
static void find_pod(const char *name, struct cgroup_names *names)
{
	const char *uid = text_after(name, "pod") ?: text_after(strstr(name, "-pod") ?: "", "-pod");
	if (!uid || names->pod_uid)
		return;
	size_t length = strspn(uid, "0123456789abcdef-_");
	if (length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH)
		return;

	names->pod_uid = must(strndup(uid, length));
	for (char *underscore; (underscore = strchr(names->pod_uid, '_'));)
		*underscore = '-';
}

static bool is_container_id(const char *text)
{
	if (!text || strspn(text, "0123456789abcdef") != CONTAINER_ID_LENGTH)
		return false;
	return streq(text + CONTAINER_ID_LENGTH, "") || streq(text + CONTAINER_ID_LENGTH, ".scope");
}

static void find_container(const char *name, const char *parent, struct cgroup_names *names)
{
	static const struct {
		const char *prefix, *parent, *runtime;
	} forms[] = {
		{ .prefix = "docker-", .runtime = "docker" },
		{ .prefix = "libpod-", .runtime = "podman" },
		{ .prefix = "cri-containerd-", .runtime = "containerd" },
		{ .prefix = "crio-", .runtime = "cri-o" },
		{ .prefix = "nerdctl-", .runtime = "containerd" },
		{ .prefix = "cri-containerd:", .runtime = "containerd" },
		{ .prefix = "", .parent = "docker", .runtime = "docker" },
		{ .prefix = "", .runtime = "containerd" },
	};

	/* containerd writes "SLICE:cri-containerd:ID" when it and the kubelet use different drivers. */
	if (strstr(name, ":cri-containerd:"))
		name = strchr(name, ':') + 1;
	FOREACH(form, forms) {
		const char *id = text_after(name, form->prefix);
		if (is_container_id(id) && (!form->parent || streq(form->parent, parent))) {
			names->container_id = must(strndup(id, CONTAINER_ID_LENGTH));
			names->runtime = text_copy(form->runtime);
			return;
		}
	}
}

/* "systemd-nspawn@NAME.service", "machine-NAME.scope" or "NAME.scope" */
static char *machine_of_unit(const char *unit)
{
	const char *name = text_after(unit, "systemd-nspawn@");
	if (!name)
		name = text_after(unit, "machine-") ?: unit;
	AUTO_FREE char *escaped = must(strndup(name, (strrchr(name, '.') ?: name + strlen(name)) - name));
	for (char *dash; (dash = strstr(escaped, "\\x2d"));) {
		*dash = '-';
		memmove(dash + 1, dash + 4, strlen(dash + 4) + 1);
	}
	return TAKE(escaped, NULL);
}

/* LXC has "lxc.payload.NAME", or NAME in a folder at the top. systemd-nspawn has "payload" in its own unit. */
static void find_machine(const char *name, const char *parent, struct cgroup_names *names)
{
	const char *lxc_name = text_after(name, "lxc.payload.");
	if (!names->unit && (streq(parent, "lxc") || streq(parent, "lxc.payload")))
		lxc_name = name;

	if (!is_empty(lxc_name)) {
		names->container_id = text_copy(lxc_name);
		names->runtime = text_copy("lxc");
	} else if (streq(name, "payload") && names->unit && streq(parent, names->user_unit ?: names->unit)) {
		names->container_id = machine_of_unit(parent);
		names->runtime = text_copy("systemd-nspawn");
	}
}

bool cgroup_is_in_machine(const struct cgroup_names *names)
{
	return names->container_id && (streq(names->runtime, "lxc") || streq(names->runtime, "systemd-nspawn"));
}

static char *find_inner_unit(char *path)
{
	AUTO(cgroup_names_free) struct cgroup_names inner = { 0 };
	for (const char *name; (name = strsep(&path, "/"));)
		find_unit(name, &inner);
	return text_copy_or_null(inner.user_unit ?: inner.unit);
}

/* The path in the first hierarchy in which the process is not at the root. */
static char *find_telling_path(const char *text)
{
	static const char *const hierarchies[] = { "", "name=systemd", "pids", "memory" };

	char *path = NULL;
	FOREACH(hierarchy, hierarchies) {
		AUTO_FREE char *found = find_path(text, *hierarchy);
		if (found && (!path || streq(path, "/")))
			text_replace(&path, found);
	}
	return path;
}

/*
 * Whoever owns a cgroup names those below it. One that has been removed, as after an OOM kill, is taken to be a user's
 * if it lay in a unit, since only a unit is ever handed to a user.
 */
static bool user_owns(const char *root, const char *path, bool is_in_unit)
{
	static const char *const hierarchies[] = { "", "/unified", "/systemd", "/pids", "/memory" };

	bool is_found = false;
	FOREACH(hierarchy, hierarchies) {
		AUTO_FREE char *folder = text_format("%s%s%s", root, *hierarchy, path);
		struct stat st;
		if (stat(folder, &st) < 0)
			continue;
		if (st.st_uid != 0)
			return true;
		is_found = true;
	}
	return !is_found && is_in_unit;
}

void cgroup_parse(const char *text, const char *root, struct cgroup_names *ret)
{
	struct cgroup_names names = { .path = find_telling_path(text) };
	AUTO_FREE char *path = text_copy_or_null(names.path);

	bool in_kubelet = false;
	const char *parent = "";
	char *rest = path;
	for (const char *name; !names.container_id && (name = strsep(&rest, "/")); parent = name) {
		/* Below a unit, whoever runs the unit chooses the names; only the runtime's own is trusted. */
		if ((!names.unit || streq(names.unit, "containerd.service")) && strstr(name, "kubepods"))
			in_kubelet = true;
		if (in_kubelet)
			find_pod(name, &names);

		bool is_in_unit = names.unit && !in_kubelet;
		find_machine(name, parent, &names);
		if (!names.container_id) {
			find_unit(name, &names);
			find_container(name, parent, &names);
		}
		if (names.container_id) {
			AUTO_FREE char *parent_path = must(strndup(names.path, name - path));
			names.is_rootless = user_owns(root, parent_path, is_in_unit);
		}
	}
	if (names.is_rootless)
		text_replace(&names.pod_uid, NULL);
	if (cgroup_is_in_machine(&names))
		names.container_unit = find_inner_unit(rest);
	*ret = names;
}

void cgroup_names_free(struct cgroup_names *names)
{
	free(names->path);
	free(names->slice);
	free(names->unit);
	free(names->user_unit);
	free(names->runtime);
	free(names->container_id);
	free(names->pod_uid);
	free(names->container_unit);
	*names = (struct cgroup_names){ 0 };
}

char *cgroup_memory_folder(const char *text, bool *ret_is_version_1)
{
	AUTO_FREE char *version_1 = find_path(text, "memory"), *version_2 = find_path(text, "");
	*ret_is_version_1 = version_1;
	if (version_1)
		return text_format("./memory%s", version_1);
	return text_format(".%s", version_2 ?: "");
}
