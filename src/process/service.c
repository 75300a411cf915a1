/* The service of a process. No runtime is asked: the one that crashed may be the runtime itself. */
#include "process/service.h"

#include <fnmatch.h>

#include "base/io.h"
#include "base/text.h"

/* systemd-run makes up names such as run-u12, run-p345-i6 and run-r7f3c. */
static bool is_made_up_unit(const char *unit)
{
	return fnmatch("run-[up][0-9]*", unit, 0) == 0 ||
	       (text_after(unit, "run-r") && strspn(unit + strlen("run-r"), "0123456789abcdef") >= 16);
}

/* unit may be NULL. */
static char *service_from_unit(const char *unit)
{
	if (is_empty(unit) || text_ends_with(unit, ".scope") || is_made_up_unit(unit))
		return NULL;
	const char *at = strchr(unit, '@');
	if (!at)
		return text_copy(unit);
	return text_format("%.*s@%s", (int)(at - unit), unit, strrchr(at, '.') ?: "");
}

char *service_from_cgroup(const struct cgroup_names *cgroup, const struct pod_names *pod)
{
	if (!is_empty(pod->namespace) && !is_empty(pod->container))
		return text_format("%s/%s", pod->namespace, pod->container);
	if (cgroup_is_in_machine(cgroup)) {
		AUTO_FREE char *inner = service_from_unit(cgroup->container_unit);
		if (!inner)
			return text_copy(cgroup->container_id);
		return text_format("%s/%s", cgroup->container_id, inner);
	}
	if (cgroup->container_id)
		return NULL;
	return service_from_unit(cgroup->user_unit ?: cgroup->unit);
}

static char *ask_for_name(struct reader *reader, const char *var_lib, const char *file, const char *id)
{
	AUTO_FREE char *path = text_format("%s/%s", var_lib, file);
	AUTO_CLOSE int fd = open_plain_file(AT_FDCWD, path);
	if (fd < 0)
		return NULL;
	return reader_ask_for_text(
		reader, (struct request){ .job = ASK_CONTAINER_NAME, .file = &fd, .bytes = span_of_text(id) });
}

char *service_from_runtime(const char *var_lib, const struct cgroup_names *cgroup, struct reader *reader)
{
	static const char *const podman_files[] = {
		"containers/storage/overlay-containers/containers.json",
		"containers/storage/overlay-containers/volatile-containers.json",
		"containers/storage/btrfs-containers/containers.json",
		"containers/storage/vfs-containers/containers.json",
	};

	if (cgroup->is_rootless)
		return NULL;
	if (streq(cgroup->runtime, "docker")) {
		AUTO_FREE char *file = text_format("docker/containers/%s/config.v2.json", cgroup->container_id);
		return ask_for_name(reader, var_lib, file, cgroup->container_id);
	}
	if (!streq(cgroup->runtime, "podman"))
		return NULL;
	FOREACH(file, podman_files) {
		char *name = ask_for_name(reader, var_lib, *file, cgroup->container_id);
		if (name)
			return name;
	}
	return NULL;
}

/* The names of a pod, as the kubelet writes them into the names of its log folders. */

/* Splits "A_B_C" in place. Kubernetes names hold no underscore. */
static bool split_names(char *name, char *parts[3])
{
	for (int i = 0; i < 3; i++)
		parts[i] = strsep(&name, "_");
	return parts[2] && !name;
}

void pod_find_names(const char *kubelet_logs, const struct cgroup_names *cgroup, struct pod_names *names)
{
	if (is_empty(cgroup->pod_uid))
		return;

	AUTO_CLOSE int logs_fd = open_at(AT_FDCWD, kubelet_logs, O_PATH | O_DIRECTORY, 0);
	AUTO_DIR DIR *pods = dir_open(logs_fd, "pods"); /* NAMESPACE_POD_UID */
	for (const char *entry; (entry = dir_next(pods));) {
		AUTO_FREE char *name = text_copy(entry);
		char *parts[3];
		if (split_names(name, parts) && streq(cgroup->pod_uid, parts[2])) {
			text_replace(&names->namespace, parts[0]);
			text_replace(&names->name, parts[1]);
		}
	}

	AUTO_FREE char *suffix = text_format("-%s.log", cgroup->container_id ?: "");
	AUTO_DIR DIR *containers = dir_open(logs_fd, "containers"); /* POD_NAMESPACE_CONTAINER-ID.log */
	for (const char *entry; (entry = dir_next(containers));) {
		AUTO_FREE char *name = must(strndup(entry, sub_or_zero(strlen(entry), strlen(suffix))));
		char *parts[3];
		if (text_ends_with(entry, suffix) && split_names(name, parts)) {
			text_replace(&names->name, parts[0]);
			text_replace(&names->namespace, parts[1]);
			text_replace(&names->container, parts[2]);
		}
	}
}
