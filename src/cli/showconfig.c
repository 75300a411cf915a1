/* corecatch config: each value, and where it came from. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/table.h"
#include "store/space.h"

static const struct column columns[] = { { .title = "SETTING" }, { .title = "FROM" } };

/* What a percentage is of. Without even a parent folder, the root filesystem stands in. */
static uint64_t filesystem_bytes(struct settings settings)
{
	AUTO(store_close) struct store store = STORE_NONE;
	struct space space = { 0 };
	if (store_open_or_parent(&store, &settings) < 0)
		store.crashes_fd = open("/", O_PATH | O_CLOEXEC);
	space_measure(&store, &space);
	return space.total_bytes;
}

/* The main section has every key; a rule only those that it sets; a hook all of its own. */
static bool shows(const struct section *section, const struct setting *setting)
{
	return (setting->scopes & section->scope) && (section->scope != SCOPE_RULE || section_find(section, setting));
}

static json_t *section_to_json(const struct config *config, const struct section *section, uint64_t total_bytes)
{
	json_t *values = json_object();
	FOREACH_N(match, section->matches.items, section->matches.count) {
		const char *key = match_keys[match->kind];
		AUTO_FREE char *pattern = text_escape(match->pattern);
		if (!json_object_get(values, key))
			json_object_set_new(values, key, json_array());
		json_array_append_new(json_object_get(values, key), json_string(pattern));
	}

	struct settings settings = config_settings(config, section);
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (shows(section, setting))
			json_object_set_new(values, setting->key, setting_to_json(setting, &settings, total_bytes));
	return values;
}

static void print_json(const struct config *config)
{
	uint64_t total_bytes = filesystem_bytes(config->settings);
	AUTO_JSON json_t *values = section_to_json(config, &config->main, total_bytes);
	FOREACH_N(section, config->sections, config->section_count) {
		json_t *group = object_child(values, section->scope == SCOPE_RULE ? "Rules" : "Hooks");
		json_object_set_new(group, section->name, section_to_json(config, section, total_bytes));
	}
	object_print(values, stdout);
}

/* Takes the text, and frees it. */
static void add_row(struct table *table, enum colour row_colour, char *text, const char *file, unsigned line)
{
	AUTO_FREE char *origin = text_copy(file);
	if (line > 0)
		text_append(&origin, ":%u", line);
	table_add(table, row_colour, text);
	table_add(table, PLAIN, origin);
	free(text);
}

static void add_setting(struct table *table, const struct setting *setting, const struct assignment *set)
{
	const char *text = setting->default_text;
	if (set && *set->text)
		text = set->text;
	AUTO_FREE char *shown = setting_show(setting, text);
	if (set)
		add_row(table, PLAIN, text_format("%s=%s", setting->key, shown), set->file, set->line);
	else
		add_row(table, PLAIN, text_format("%s=%s", setting->key, shown), "default", 0);
}

static void add_section(struct table *table, const struct section *section)
{
	if (section->scope == SCOPE_RULE)
		add_row(table, BOLD, text_format("[Rule %s]", section->name), section->file, section->line);
	else if (section->scope == SCOPE_HOOK)
		add_row(table, BOLD, text_format("[Hook %s]", section->name), section->file, section->line);
	FOREACH_N(match, section->matches.items, section->matches.count)
		add_row(table, PLAIN, text_format("%s=%s", match_keys[match->kind], match->pattern), "", 0);

	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (shows(section, setting))
			add_setting(table, setting, section_find(section, setting));
}

int verb_config(struct command *command)
{
	const struct config *config = &command->config;
	if (command->values[OPTION_JSON]) {
		print_json(config);
	} else {
		struct table table = { .columns = columns, .column_count = COUNT(columns) };
		add_section(&table, &config->main);
		FOREACH_N(section, config->sections, config->section_count)
			add_section(&table, section);
		table_flush(&table);
	}
	return config->problem_count > 0;
}
