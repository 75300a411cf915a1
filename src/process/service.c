/* The service of a process. No runtime is asked: the one that crashed may be the runtime itself. */
#include "process/service.h"

#include <fnmatch.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "process/container_names.h"

#define MAX_RUNTIME_FILE_BYTES (4 * MIB)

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

/* The image counts without its tag or digest, which change with each release. */
static char *name_or_image(const char *name, const char *image)
{
	if (*name && !container_name_is_made_up(name))
		return text_copy(name);
	if (!*image || text_after(image, "sha256:"))
		return NULL;

	char *plain = must(strndup(image, strcspn(image, "@")));
	char *tag = strchr(path_basename(plain), ':');
	if (tag)
		*tag = '\0';
	return plain;
}

/* NULL if it cannot be read. */
static json_t *load_file(const char *var_lib, const char *name)
{
	AUTO_FREE char *path = text_format("%s/%s", var_lib, name), *text = NULL;
	if (read_text_at(AT_FDCWD, path, MAX_RUNTIME_FILE_BYTES, &text) < 0)
		return NULL;
	return json_loads(text, 0, NULL);
}

static char *ask_docker_files(const char *var_lib, const char *id)
{
	AUTO_FREE char *file = text_format("docker/containers/%s/config.v2.json", id);
	AUTO_JSON json_t *container = load_file(var_lib, file);
	const json_t *config = json_object_get(container, "Config");

	/* A task of a swarm has a random name, and its service's name as a label. */
	const char *name = object_text(json_object_get(config, "Labels"), "com.docker.swarm.service.name");
	if (*name)
		return text_copy(name);
	return name_or_image(text_after(object_text(container, "Name"), "/") ?: "", object_text(config, "Image"));
}

static char *ask_podman_file(const char *var_lib, const char *file, const char *id)
{
	AUTO_JSON json_t *containers = load_file(var_lib, file);
	size_t index;
	json_t *container;
	json_array_foreach(containers, index, container) {
		if (!streq(object_text(container, "id"), id))
			continue;
		AUTO_JSON json_t *metadata = json_loads(object_text(container, "metadata"), 0, NULL);
		const char *name = json_string_value(json_array_get(json_object_get(container, "names"), 0));
		return name_or_image(name ?: "", object_text(metadata, "image-name"));
	}
	return NULL;
}

char *service_from_runtime(const char *var_lib, const struct cgroup_names *cgroup)
{
	static const char *const podman_files[] = {
		"containers/storage/overlay-containers/containers.json",
		"containers/storage/overlay-containers/volatile-containers.json",
		"containers/storage/btrfs-containers/containers.json",
		"containers/storage/vfs-containers/containers.json",
	};

	if (cgroup->is_rootless)
		return NULL;
	if (streq(cgroup->runtime, "docker"))
		return ask_docker_files(var_lib, cgroup->container_id);
	if (!streq(cgroup->runtime, "podman"))
		return NULL;
	FOREACH(file, podman_files) {
		char *name = ask_podman_file(var_lib, *file, cgroup->container_id);
		if (name)
			return name;
	}
	return NULL;
}
