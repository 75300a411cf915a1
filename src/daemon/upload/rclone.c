/* Running rclone. */
#include "daemon/upload/rclone.h"

#include "base/child.h"
#include "base/io.h"
#include "base/text.h"

pid_t rclone_start(const struct settings *settings, const char *const *words, const int fds[3])
{
	/* The daemon does the retrying, with longer delays than rclone's, and a person would rather hear at once. */
	static const char *const options[] = {
		"--retries=1", "--low-level-retries=2", "--contimeout=30s", "--timeout=2m", "--ask-password=false",
	};

	AUTO(text_list_free) struct text_list argv = { 0 };
	text_list_add(&argv, "rclone");
	for (const char *const *word = words; *word; word++)
		text_list_add(&argv, "%s", *word);
	FOREACH(option, options)
		text_list_add(&argv, "%s", *option);
	if (settings->upload_config)
		text_list_add(&argv, "--config=%s", settings->upload_config);
	*APPEND(argv.items, argv.count) = NULL;
	return child_start(&(struct child_options){ .argv = argv.items, .fds = { fds[0], fds[1], fds[2] } });
}

/* lines are "name = value". */
static void hide_values(char *text, char *lines)
{
	static const char *const marks[] = { "key", "secret", "pass", "token", "sas", "cred", "user", "account" };

	for (char *line; (line = strsep(&lines, "\n"));) {
		const char *name = strsep(&line, "=");
		if (!line)
			continue;
		const char *value = text_trim(line);
		bool is_secret = false;
		FOREACH(mark, marks)
			is_secret |= strlen(value) >= 4 && strcasestr(name, *mark);
		for (char *found = text; is_secret && (found = strstr(found, value)); found += strlen(value))
			memset(found, '*', strlen(value));
	}
}

/* Servers echo key IDs, and addresses may hold tokens. */
bool rclone_hide_secrets(const struct settings *settings, char *output)
{
	AUTO_FREE char *secrets = NULL;
	bool has_file = settings->upload_config && read_text_at(AT_FDCWD, settings->upload_config, MIB, &secrets) >= 0;
	for (char **variable = environ; *variable; variable++)
		text_append(&secrets, "\n%s", *variable);
	hide_values(output, secrets);
	return has_file;
}

char *rclone_address(const struct settings *settings, const char *path)
{
	const char *remote = settings->upload_to;
	if (text_ends_with(remote, "/") || text_ends_with(remote, ":"))
		return text_format("%s%s", remote, path);
	return text_format("%s/%s", remote, path);
}
