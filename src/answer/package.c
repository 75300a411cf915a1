/* Asks dpkg or rpm. A program in a container is not asked for, since its packages are not this machine's. */
#include "answer/package.h"

#include "base/child.h"
#include "base/io.h"

#define QUERY_TIMEOUT_USEC (5 * SEC)

/* The program's first line of output, or NULL if it has none. */
static char *query(const char *const *argv)
{
	AUTO_CLOSE int output_fd = child_buffer("");
	struct child_options options = { .argv = (char *const *)argv, .fds = { -1, output_fd, -1 } };
	if (output_fd < 0 || child_run(&options, QUERY_TIMEOUT_USEC) != 0)
		return NULL;

	/* dpkg names a diversion before the package. */
	AUTO_FREE char *output = child_buffer_text(output_fd, 4 * KIB);
	for (char *rest = output, *line; (line = strsep(&rest, "\n"));)
		if (*line && !strstr(line, "diversion "))
			return text_copy(line);
	return NULL;
}

static void ask_dpkg(struct record *record, const char *path)
{
	/* It knows /usr/bin/ls as /bin/ls if the package does. */
	AUTO_FREE char *owner = query((const char *[]){ "dpkg-query", "--search", path, NULL });
	if (!owner && text_after(path, "/usr/"))
		owner = query((const char *[]){ "dpkg-query", "--search", text_after(path, "/usr"), NULL });
	if (!owner)
		return;

	/* "libc6:amd64: /usr/lib/..." */
	owner[strcspn(owner, ", ")] = '\0';
	if (text_ends_with(owner, ":"))
		owner[strlen(owner) - 1] = '\0';
	record->version =
		query((const char *[]){ "dpkg-query", "--show", "--showformat=${Version}", "--", owner, NULL });
	record->package = must(strndup(owner, strcspn(owner, ":")));
}

static void ask_rpm(struct record *record, const char *path)
{
	AUTO_FREE char *line = query((const char *[]){ "rpm", "-qf", "--queryformat=%{NAME} %{EVR}\n", path, NULL });
	char *version = line;
	record->package = text_copy_or_null(strsep(&version, " "));
	record->version = text_copy_or_null(version);
}

/* After an upgrade the package manager would give the new version. The first page holds the build ID. */
static bool is_still_installed(const struct store *store, const struct record *record, const struct binary *binary)
{
	AUTO_CLOSE int kept_fd = binary_open(store, binary), installed_fd = open_plain_file(AT_FDCWD, binary->path);
	struct stat kept, installed;
	char pages[2][BLOCK_BYTES];
	return fstat(kept_fd, &kept) >= 0 && fstat(installed_fd, &installed) >= 0 &&
	       kept.st_size == installed.st_size && (uint64_t)installed.st_ctim.tv_sec <= record_time(record) / SEC &&
	       pread_exact(kept_fd, pages[0], BLOCK_BYTES, 0) >= 0 &&
	       pread_exact(installed_fd, pages[1], BLOCK_BYTES, 0) >= 0 && memcmp(pages[0], pages[1], BLOCK_BYTES) == 0;
}

static bool may_be_packaged(const char *path)
{
	static const char *const folders[] = { "/usr/", "/bin/", "/sbin/", "/lib", "/opt/" };

	/* dpkg would take these characters for a pattern. */
	if (!path || strpbrk(path, "*?[\\") || text_after(path, "/usr/local/"))
		return false;
	FOREACH(folder, folders)
		if (text_after(path, *folder))
			return true;
	return false;
}

void package_ask_manager(const struct store *store, struct record *record, const struct binary *binary)
{
	if (record->cgroup.container_id || !may_be_packaged(binary->path) || !is_still_installed(store, record, binary))
		return;
	if (access("/usr/bin/dpkg-query", X_OK) == 0)
		ask_dpkg(record, binary->path);
	else
		ask_rpm(record, binary->path);
}
