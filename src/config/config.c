/* Reads the config file and its drop-ins into sections, and says what is wrong with a line. */
#include "config/config.h"

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "build.h"
#include "config/dsn.h"
#include "config/lexer.h"

struct parser {
	struct config *config;
	struct section *section; /* NULL below a header that was refused */
	const char *file;
	unsigned line;
};

static char *keep_string(struct config *config, char *text)
{
	return *APPEND(config->strings, config->string_count) = text;
}

static const char *key_of_limit(unsigned limit)
{
	const struct setting *setting = setting_table;
	while (setting->limits != limit)
		setting++;
	return setting->key;
}

/* The limits that depend on a key, which may be misspelt or be followed by more text. */
static unsigned limits_of_key(const char *key)
{
	AUTO_FREE char *word = must(strndup(key, strcspn(key, " \t:")));
	struct suggestion suggestion = { .word = word };
	for (const struct setting *setting = setting_table; setting->key; setting++)
		suggestion_offer(&suggestion, setting->key);
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (streq(setting->key, suggestion.best))
			return setting->limits;
	return 0;
}

/* For a problem that leaves these limits in doubt. Takes the message, and frees it. */
static void complain_and_suspend(const struct parser *parser, unsigned limits, char *message)
{
	struct config *config = parser->config;
	AUTO_FREE char *text = message;
	config->suspended_limits |= limits;
	if (config->problem_count == CONFIG_MAX_PROBLEMS)
		return;

	char *problem = text_copy(parser->file);
	if (parser->line > 0)
		text_append(&problem, ":%u", parser->line);
	text_append(&problem, ": %s.", text);
	if (limits == ALL_LIMITS)
		text_append(&problem, " Until then, no limit deletes anything.");
	else if (limits)
		text_append(&problem, " Until then, %s deletes nothing.", key_of_limit(limits));
	*APPEND(config->problems, config->problem_count) = keep_string(config, problem);
}

static void complain(const struct parser *parser, char *message)
{
	complain_and_suspend(parser, 0, message);
}

const struct section *config_find_section(const struct config *config, enum scope scope, const char *name)
{
	FOREACH_N(section, config->sections, config->section_count)
		if (section->scope == scope && streq(section->name, name))
			return section;
	return NULL;
}

static bool is_section_name(const char *name)
{
	AUTO_FREE char *printable = text_printable(name);
	return *name && strlen(name) <= 64 && streq(printable, name) && !strchr(name, '\\');
}

/* The section that a header starts or continues. NULL if the header is refused. */
static struct section *open_section(const struct parser *parser, const char *kind, const char *name)
{
	struct config *config = parser->config;
	if (strcasecmp(kind, "Corecatch") == 0 && !*name)
		return &config->main;

	enum scope scope = SCOPE_RULE;
	if (strcasecmp(kind, "Hook") == 0) {
		scope = SCOPE_HOOK;
	} else if (strcasecmp(kind, "Rule") != 0) {
		complain(parser, text_format("[%.64s] is not a section, so the lines below it are skipped; write "
		                             "[Corecatch], [Rule NAME] or [Hook NAME]",
		                             kind));
		return NULL;
	}
	if (!is_section_name(name)) {
		complain(parser, text_format("[%s] needs a plain name of up to 64 bytes; write [%s NAME]", kind, kind));
		return NULL;
	}

	struct section *section = (struct section *)config_find_section(config, scope, name);
	if (section)
		return section;
	if (config->section_count == CONFIG_MAX_SECTIONS) {
		complain(parser, text_format("there are more than %d rules and hooks; join some", CONFIG_MAX_SECTIONS));
		return NULL;
	}
	section = APPEND(config->sections, config->section_count);
	*section = (struct section){ .scope = scope, .name = name, .file = parser->file, .line = parser->line };
	return section;
}

static bool has_match(const struct section *section, enum match_kind kind, const char *pattern)
{
	FOREACH_N(match, section->matches.items, section->matches.count)
		if (match->kind == kind && streq(match->pattern, pattern))
			return true;
	return false;
}

static void assign_match(struct parser *parser, enum match_kind kind, const char *pattern)
{
	struct section *section = parser->section;
	if (section->scope == SCOPE_MAIN) {
		complain(parser, text_format("%s is in the wrong place; put it below [Rule NAME] or [Hook NAME]",
		                             match_keys[kind]));
	} else if (kind == MATCH_NOVELTY && section->scope == SCOPE_RULE) {
		complain(parser,
		         text_copy("MatchNovelty is not known yet when a rule applies; put it below [Hook NAME]"));
		section->has_bad_match = true;
	} else if (kind == MATCH_NOVELTY && !match_novelty_is_valid(pattern)) {
		complain(parser,
		         text_format(
				 "MatchNovelty=%.80s matches nothing; write new, regressed or repeat, one on each line",
				 pattern));
		section->has_bad_match = true;
	} else if (kind == MATCH_KIND && section->scope == SCOPE_RULE) {
		complain(parser, text_copy("MatchKind is only for hooks; put it below [Hook NAME]"));
		section->has_bad_match = true;
	} else if (kind == MATCH_KIND && !match_kind_is_valid(pattern)) {
		complain(parser,
		         text_format("MatchKind=%.80s matches nothing; write crash, oom or snapshot, one on each line",
		                     pattern));
		section->has_bad_match = true;
	} else if (kind == MATCH_SIGNAL && !match_signal_is_valid(pattern)) {
		complain(parser,
		         text_format("%s=%.80s matches nothing; write one signal, such as SIGSEGV, on each line",
		                     match_keys[kind], pattern));
		section->has_bad_match = true;
	} else if (!*pattern) {
		complain(parser, text_format("%s= matches nothing; write one pattern on each line", match_keys[kind]));
		section->has_bad_match = true;
	} else if (!has_match(section, kind, pattern)) {
		matches_add(&section->matches, kind, pattern);
	}
}

const struct assignment *section_find(const struct section *section, const struct setting *setting)
{
	FOREACH_N(assignment, section->assignments, section->assignment_count)
		if (assignment->setting == setting)
			return assignment;
	return NULL;
}

static void assign_setting(struct parser *parser, const struct setting *setting, const char *text)
{
	struct section *section = parser->section;
	if (!(setting->scopes & section->scope)) {
		const char *place = "[Corecatch]";
		if (setting->scopes == SCOPE_HOOK)
			place = "[Hook NAME]";
		complain_and_suspend(parser, setting->limits,
		                     text_format("%s is in the wrong place; put it below %s", setting->key, place));
		return;
	}

	/* The value of a rule or a hook is only checked here. config_settings() applies it. */
	struct settings scratch, *settings = &scratch;
	if (section->scope == SCOPE_MAIN)
		settings = &parser->config->settings;
	AUTO_FREE char *complaint = setting_apply(setting, text, settings);
	if (complaint) {
		if (setting->type == TYPE_REMOTE || setting->type == TYPE_DSN)
			text = "..."; /* it may hold credentials */
		complain_and_suspend(parser, setting->limits,
		                     text_format("%s=%.80s %.300s", setting->key, text, complaint));
		return;
	}

	struct assignment *assignment = (struct assignment *)section_find(section, setting);
	if (!assignment)
		assignment = APPEND(section->assignments, section->assignment_count);
	*assignment =
		(struct assignment){ .setting = setting, .text = text, .file = parser->file, .line = parser->line };
}

static void assign(struct parser *parser, const char *key, char *value)
{
	struct suggestion suggestion = { .word = key };

	for (const struct setting *setting = setting_table; setting->key; setting++) {
		if (strcasecmp(key, setting->key) == 0) {
			if (setting->type != TYPE_COMMAND)
				value = lexer_unquote(value);
			assign_setting(parser, setting, value);
			return;
		}
	}
	for (enum match_kind kind = 0; match_keys[kind]; kind++) {
		if (strcasecmp(key, match_keys[kind]) == 0) {
			assign_match(parser, kind, lexer_unquote(value));
			return;
		}
	}

	for (const struct setting *setting = setting_table; setting->key; setting++)
		suggestion_offer(&suggestion, setting->key);
	for (const char *const *match_key = match_keys; *match_key; match_key++)
		suggestion_offer(&suggestion, *match_key);
	if (strncasecmp(suggestion.best ?: key, "Match", strlen("Match")) == 0)
		parser->section->has_bad_match = true;
	if (suggestion.best)
		complain_and_suspend(parser, limits_of_key(key),
		                     text_format("%s is not a key; write %s", key, suggestion.best));
	else
		complain(parser, text_format("%.80s is not a key; see corecatch.conf(5)", key));
}

static void parse_line(struct parser *parser, char *text)
{
	struct line line = lexer_line(text);

	if (line.type == LINE_SECTION) {
		parser->section = open_section(parser, line.key, line.value);
	} else if (line.type == LINE_ASSIGNMENT && parser->section) {
		assign(parser, line.key, line.value);
	} else if (line.type == LINE_ASSIGNMENT && limits_of_key(line.key)) {
		complain_and_suspend(parser, limits_of_key(line.key),
		                     text_format("%s is skipped; mend the section's header above it", line.key));
	} else if (line.type == LINE_BAD_SECTION) {
		complain(parser, text_format("%.80s is not closed, so the lines below it are skipped; end it with ]",
		                             line.key));
		parser->section = NULL;
	} else if (line.type == LINE_BAD) {
		AUTO_FREE char *shown = dsn_without_key(line.key);
		complain_and_suspend(parser, limits_of_key(line.key),
		                     text_format("\"%.80s\" has no =; write Key=value", shown));
		if (parser->section && strncasecmp(line.key, "Match", strlen("Match")) == 0)
			parser->section->has_bad_match = true;
	}
}

void config_parse(struct config *config, const char *file, const char *bytes, size_t length)
{
	struct parser parser = { .config = config,
		                 .section = &config->main,
		                 .file = keep_string(config, text_copy(file)) };
	if (length > CONFIG_MAX_FILE_BYTES) {
		complain_and_suspend(&parser, ALL_LIMITS,
		                     text_format("the file is larger than %s, and is skipped; split it into drop-ins",
		                                 size_label(CONFIG_MAX_FILE_BYTES).text));
		return;
	}

	char *text = keep_string(config, lexer_normalize(bytes, length));
	if (!text)
		complain_and_suspend(
			&parser, ALL_LIMITS,
			text_copy("the file holds NUL bytes or broken UTF-16, and is skipped; save it as UTF-8 text"));
	else
		text_list_add(&config->texts, "%s", text);
	while (text) {
		parser.line++;
		parse_line(&parser, strsep(&text, "\n"));
	}
}

static void load_file(struct config *config, const char *path, bool may_be_missing)
{
	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text_at(AT_FDCWD, path, CONFIG_MAX_FILE_BYTES + 1, &bytes);

	if (length >= 0)
		config_parse(config, path, bytes, length);
	else if (length == -EACCES && geteuid() != 0 && !streq(path, config->path))
		config->suspended_limits = ALL_LIMITS; /* a drop-in with a secret is root's alone, and no mistake */
	else if (length != -ENOENT || !may_be_missing)
		complain_and_suspend(&(struct parser){ .config = config, .file = path }, ALL_LIMITS,
		                     text_format("the file cannot be read: %s; mend that", strerror(-length)));
}

static int is_drop_in(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".conf");
}

static void load_drop_ins(struct config *config)
{
	AUTO_FREE char *folder = text_format("%s.d", config->path);
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_drop_in, alphasort);
	struct parser parser = { .config = config, .file = folder };

	if (count < 0 && errno != ENOENT && errno != ENOTDIR)
		complain_and_suspend(&parser, ALL_LIMITS, text_format("the folder cannot be read: %m; mend that"));
	if (count > CONFIG_MAX_FILES)
		complain_and_suspend(&parser, ALL_LIMITS,
		                     text_format("only the first %d drop-ins are read; join some", CONFIG_MAX_FILES));
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = text_format("%s/%s", folder, entries[i]->d_name);
		if (i < CONFIG_MAX_FILES)
			load_file(config, path, true);
		free(entries[i]);
	}
}

void config_init(struct config *config)
{
	/* These ask for no core with a soft limit of 0 alone, which CoreLimit=auto would pass over. */
	static const char built_in[] = "[Rule " BUILT_IN_RULE "]\n"
				       "MatchComm=gpg\nMatchComm=gpg2\nMatchComm=gpgsm\nMatchComm=gpg-agent\n"
				       "MatchComm=scdaemon\nMatchComm=tpm2daemon\nMatchComm=pinentry*\n"
				       "MatchComm=ssh-agent\nMatchComm=gnome-keyring-d*\nMatchComm=keepassxc*\n"
				       "CoreLimit=obey\n";

	*config = (struct config){ .path = CONFIG_PATH, .main.scope = SCOPE_MAIN };
	for (const struct setting *setting = setting_table; setting->key; setting++)
		free(setting_apply(setting, "", &config->settings));
	config_parse(config, "built in", built_in, strlen(built_in));
	text_list_free(&config->texts);
}

static void check_section(struct config *config, struct section *section)
{
	struct parser parser = { .config = config, .file = section->file, .line = section->line };
	if (section->scope == SCOPE_HOOK && !config_settings(config, section).command) {
		complain(&parser, text_format("[Hook %s] runs nothing; add Command=", section->name));
		section->has_bad_match = true;
	}

	/* The crashes that the rule was meant to keep for longer would go by the main MaxAge. */
	FOREACH_N(assignment, section->assignments, section->assignment_count)
		if (section->has_bad_match && assignment->setting->limits)
			complain_and_suspend(&parser, assignment->setting->limits,
			                     text_format("[Rule %s] sets %s, and matches nothing; mend its match",
			                                 section->name, assignment->setting->key));
}

void config_load(struct config *config, const char *path)
{
	config_init(config);
	if (path)
		config->path = keep_string(config, text_copy(path));
	load_file(config, config->path, streq(config->path, CONFIG_PATH));
	load_drop_ins(config);

	FOREACH_N(section, config->sections, config->section_count)
		check_section(config, section);
}

void config_copy_from_texts(struct config *config, char *const *texts, size_t count)
{
	config_init(config);
	FOREACH_N(text, texts, count)
		config_parse(config, "", *text, strlen(*text));
	FOREACH_N(section, config->sections, config->section_count)
		check_section(config, section);
}

void config_free(struct config *config)
{
	FOREACH_N(section, config->sections, config->section_count) {
		matches_free(&section->matches);
		free(section->assignments);
	}
	FOREACH_N(text, config->strings, config->string_count)
		free(*text);
	free(config->main.assignments);
	free(config->sections);
	free(config->problems);
	free(config->strings);
	text_list_free(&config->texts);
	*config = (struct config){ 0 };
}

void config_log_problems(const struct config *config)
{
	FOREACH_N(problem, config->problems, config->problem_count)
		log_line(LOG_WARNING, "%s", *problem);
}

struct settings section_apply(const struct section *section, struct settings settings)
{
	if (!section)
		return settings;

	FOREACH_N(assignment, section->assignments, section->assignment_count) {
		const char *key = assignment->setting->key;
		free(setting_apply(assignment->setting, assignment->text, &settings));
		if (streq(key, "Burst") || streq(key, "Interval"))
			settings.burst_rule = section->name;
		if (streq(key, "CoreLimit"))
			settings.core_limit_rule = section->name;
	}
	return settings;
}

struct settings config_settings(const struct config *config, const struct section *section)
{
	return section_apply(section, config->settings);
}

/* The patterns of rules, hooks and the command's filters. */

const char *const match_keys[] = {
	"MatchExe",       "MatchComm",    "MatchUnit",    "MatchUser",    "MatchSignal",  "MatchNamespace", "MatchPod",
	"MatchContainer", "MatchProgram", "MatchService", "MatchCommand", "MatchNovelty", "MatchKind",      NULL,
};

void matches_add(struct matches *matches, enum match_kind kind, const char *pattern)
{
	*APPEND(matches->items, matches->count) = (struct match){ .kind = kind, .pattern = pattern };
}

void matches_free(struct matches *matches)
{
	free(matches->items);
	*matches = (struct matches){ 0 };
}

bool match_signal_is_valid(const char *pattern)
{
	return strpbrk(pattern, "*?[") || signal_parse(pattern) > 0;
}

bool match_novelty_is_valid(const char *pattern)
{
	return strcasecmp(pattern, "new") == 0 || strcasecmp(pattern, "regressed") == 0 ||
	       strcasecmp(pattern, "repeat") == 0;
}

bool match_kind_is_valid(const char *pattern)
{
	return strcasecmp(pattern, "crash") == 0 || strcasecmp(pattern, "oom") == 0 ||
	       strcasecmp(pattern, "snapshot") == 0;
}
