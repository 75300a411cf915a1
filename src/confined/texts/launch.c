/*
 * What an interpreter was given to run is its first argument that is no option, so each lists the options that are
 * followed by a value.
 */
#include "texts/launch.h"

#include "base/io.h"

/* The lists are words between blanks. */
struct grammar {
	const char *with_value;  /* options that take the next argument */
	const char *with_code;   /* options that give the code itself, so that there is no script */
	const char *with_script; /* options whose value is the program's file */
	const char *with_module; /* options whose value is the program, but no file */
	const char *verb;        /* a word that may stand before the options */
	const char *suffix;      /* of the program, where other operands are commands of its own */
	bool joins_letters;      /* -um stands for -u -m, and -mname for -m name */
	bool runs_classes;       /* the first operand is a class, unless it is a source file */
};

static const struct grammar grammars[INTERPRETER_COUNT] = {
	[INTERPRETER_PYTHON] = {
		.with_value = "-W -X -Q --check-hash-based-pycs --jit",
		.with_code = "-c",
		.with_module = "-m",
		.joins_letters = true,
	},
	[INTERPRETER_NODE] = {
		.with_value = "-r --require --import --loader --experimental-loader -C --conditions --title --env-file "
			      "--inspect-port --input-type --icu-data-dir --openssl-config --redirect-warnings "
			      "--diagnostic-dir --report-dir --report-directory --report-filename --disable-warning "
			      "--unhandled-rejections --max-http-header-size --dns-result-order --watch-path",
		.with_code = "-e --eval -p --print -pe",
	},
	[INTERPRETER_JAVA] = {
		.with_value = "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
			      "--add-opens --add-exports --add-reads --patch-module --limit-modules "
			      "--enable-native-access --source",
		.with_script = "-jar",
		.with_module = "-m --module",
		.runs_classes = true,
	},
	[INTERPRETER_RUBY] = {
		.with_value = "-I -r -C -E --encoding --enable --disable",
		.with_code = "-e",
		.joins_letters = true,
	},
	[INTERPRETER_DOTNET] = {
		.with_value = "--additional-deps --additionalprobingpath --depsfile --fx-version --roll-forward "
			      "--runtimeconfig",
		.verb = "exec",
		.suffix = ".dll",
	},
	[INTERPRETER_PERL] = { .with_value = "-I -M -m", .with_code = "-e -E", .joins_letters = true },
	[INTERPRETER_PHP] = {
		.with_value = "-c -d -z -S -t --define --php-ini",
		.with_code = "-r -B -R -E",
		.with_script = "-f -F --file",
		.joins_letters = true,
	},
	[INTERPRETER_SHELL] = {
		.with_value = "-o +o -O +O --rcfile --init-file",
		.with_code = "-c -s",
		.joins_letters = true,
	},
	[INTERPRETER_LOADER] = {
	.with_value = "--library-path --preload --audit --argv0 --inhibit-rpath --glibc-hwcaps-prepend "
		      "--glibc-hwcaps-mask",
	},
};

enum option_kind {
	OPTION_ALONE,
	OPTION_WITH_VALUE,
	OPTION_WITH_CODE,
	OPTION_WITH_SCRIPT,
	OPTION_WITH_MODULE,
};

struct option {
	enum option_kind kind;
	const char *value; /* if it is part of the same argument */
};

static enum option_kind option_kind(const struct grammar *grammar, const char *name, size_t length)
{
	if (words_have(grammar->with_value, name, length))
		return OPTION_WITH_VALUE;
	if (words_have(grammar->with_code, name, length))
		return OPTION_WITH_CODE;
	if (words_have(grammar->with_script, name, length))
		return OPTION_WITH_SCRIPT;
	if (words_have(grammar->with_module, name, length))
		return OPTION_WITH_MODULE;
	return OPTION_ALONE;
}

static struct option read_option(const struct grammar *grammar, const char *argument)
{
	struct option option = { .kind = OPTION_ALONE };
	if (!grammar->joins_letters || text_after(argument, "--")) {
		size_t length = strcspn(argument, "=");
		option.kind = option_kind(grammar, argument, length);
		option.value = text_after(argument + length, "=");
		return option;
	}

	/* A colon starts the value of a letter that needs none, as in "ruby -W:no-deprecated". */
	for (const char *letter = argument + 1; *letter && *letter != ':'; letter++) {
		option.kind = option_kind(grammar, (char[]){ argument[0], *letter }, 2);
		if (option.kind == OPTION_ALONE)
			continue;
		if (letter[1])
			option.value = letter + 1;
		break;
	}
	return option;
}

static bool is_option(const struct grammar *grammar, const char *argument)
{
	if (grammar->runs_classes && argument[0] == '@')
		return true; /* a file of further options */
	return argument[0] == '-' || argument[0] == '+';
}

static struct operand find_operand(const struct grammar *grammar, const struct text_list *arguments, size_t first)
{
	for (size_t i = first; i < arguments->count; i++) {
		const char *argument = arguments->items[i];
		if (!*argument || streq(argument, "-"))
			break;
		if (streq(argument, grammar->verb))
			continue;
		if (!is_option(grammar, argument)) {
			if (!text_ends_with(argument, grammar->suffix ?: ""))
				break;
			bool is_path = !grammar->runs_classes || text_ends_with(argument, ".java");
			return (struct operand){ .text = argument, .is_path = is_path, .index = i };
		}

		struct option option = read_option(grammar, argument);
		if (option.kind == OPTION_WITH_CODE)
			break;
		/* More options may stand between "java -jar" and the jar. */
		if (option.kind == OPTION_WITH_SCRIPT && !option.value)
			return find_operand(&(struct grammar){ .with_value = grammar->with_value }, arguments, i + 1);
		if (option.kind != OPTION_ALONE && !option.value && i + 1 < arguments->count)
			option.value = arguments->items[++i];
		if (option.kind == OPTION_WITH_SCRIPT || option.kind == OPTION_WITH_MODULE)
			return (struct operand){ .text = option.value, .is_path = option.kind == OPTION_WITH_SCRIPT };
	}
	return (struct operand){ 0 };
}

struct operand launch_find_operand(enum interpreter interpreter, const struct text_list *arguments)
{
	struct operand operand = find_operand(&grammars[interpreter], arguments, 1);
	if (interpreter != INTERPRETER_LOADER || interpreter_of(operand.text) == INTERPRETER_NONE)
		return operand;

	/* The loader has been given an interpreter. */
	struct operand script = find_operand(&grammars[interpreter_of(operand.text)], arguments, operand.index + 1);
	if (script.text)
		return script;
	return operand;
}

bool launch_is_python_worker(const struct text_list *arguments)
{
	for (size_t i = 1; i + 1 < arguments->count; i++)
		if (streq(arguments->items[i], "-c") && strstr(arguments->items[i + 1], "from multiprocessing."))
			return true;
	return false;
}

const char *launch_find_shell_code(const struct text_list *arguments)
{
	char *const *words = arguments->items;
	for (size_t i = 1; i + 1 < arguments->count && *words[i] == '-'; i++)
		if (words[i][1] != '-' && strchr(words[i], 'c') && *words[i + 1] != '-')
			return words[i + 1];
	return NULL;
}

char *launch_find_error_file(const char *bytes, size_t length, const char *ends, uint64_t pid)
{
	static const char name[] = "-XX:ErrorFile=";

	const char *option = memmem(bytes, length, name, strlen(name));
	if (!option)
		return NULL;
	option += strlen(name);
	AUTO_FREE char *path = must(strndup(option, strcspn(option, ends)));
	const char *mark = strstr(path, "%p");
	if (!mark)
		return TAKE(path, NULL);
	return text_format("%.*s%" PRIu64 "%s", (int)(mark - path), path, pid, mark + strlen("%p"));
}
