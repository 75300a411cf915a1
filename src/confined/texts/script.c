/* This is no parser of the shell's language. It finds the word with which each command starts, and nothing more. */
#include "texts/script.h"

#include "base/io.h"

#define SEPARATORS ";&|()`\n"
#define BLANKS " \t\r"

/* The "&" of a redirection, as in "2>&1" or "&>log", separates nothing. */
static bool is_separator(const char *at, const char *word)
{
	if (*at == '&' && (at[1] == '>' || text_ends_with(word, ">")))
		return false;
	return strchr(SEPARATORS, *at);
}

/* Gives the word without its quotes, and moves past it. */
static char *take_word(const char **position)
{
	char *word = must(calloc(strlen(*position) + 1, 1));
	size_t length = 0;
	char quote = '\0';
	const char *at = *position;
	for (; *at && (quote || !(strchr(BLANKS, *at) || is_separator(at, word))); at++) {
		if (*at == '\\' && at[1] && quote != '\'') {
			at++;
			if (*at != '\n')
				word[length++] = *at;
		} else if (*at == quote) {
			quote = '\0';
		} else if (!quote && (*at == '"' || *at == '\'')) {
			quote = *at;
		} else {
			word[length++] = *at;
		}
	}
	*position = at;
	return word;
}

/* What may stand before a command's name: a variable, a keyword, or a program that becomes the next, with options. */
static bool is_lead_in(const char *word)
{
	static const char *const words[] = { "",   "!",    "{",   "if",      "then", "else",  "elif",  "while",
		                             "do", "time", "env", "command", "nice", "nohup", "until", "exec" };

	FOREACH(known, words)
		if (streq(word, *known))
			return true;
	return *word == '-' || word[strcspn(word, "=$/")] == '=' || text_to_number(word, &(uint64_t){ 0 });
}

/* A variable may stand for any name. */
static bool may_be_named(const char *command, const struct text_list *names)
{
	FOREACH_N(name, names->items, names->count)
		if (streq(path_basename(command), *name))
			return true;
	return strchr(path_basename(command), '$');
}

/* Between double quotes a command is part of a word. */
static bool may_run_inside(const char *word, const struct text_list *names)
{
	FOREACH_N(name, names->items, names->count)
		if ((strstr(word, "$(") || strchr(word, '`')) && strstr(word, *name))
			return true;
	return false;
}

bool script_ends_with(const char *script, const struct text_list *names)
{
	bool starts_command = true, has_run = false;
	for (const char *at = script; *at;) {
		if (*at == '#') {
			at += strcspn(at, "\n");
		} else if (strchr(BLANKS, *at)) {
			at++;
		} else if (is_separator(at, "")) {
			starts_command = true;
			at++;
		} else {
			AUTO_FREE char *word = take_word(&at);
			if (may_run_inside(word, names))
				return false;
			if (!starts_command || is_lead_in(word))
				continue;

			starts_command = false;
			if (streq(word, "trap") || streq(word, "eval") || (has_run && !streq(word, "exit")))
				return false;
			if (may_be_named(word, names))
				has_run = true;
		}
	}
	return has_run;
}
