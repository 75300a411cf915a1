/* The names of a pod, as the kubelet writes them into the names of its log folders. */
#include "process/pod.h"

#include "base/io.h"
#include "base/text.h"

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
