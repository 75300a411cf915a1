/*
 * The program of a process. For an interpreter that is its first argument that is no option, so each interpreter lists
 * the options that are followed by a value.
 */
#include "process/program.h"

#include "base/io.h"

/* The lists are words between blanks. */
struct interpreter {
	const char *names;
	const char *with_value;  /* options that take the next argument */
	const char *with_code;   /* options that give the code itself, so that there is no script */
	const char *with_script; /* options whose value is the program's file */
	const char *with_module; /* options whose value is the program, but no file */
	const char *verb;        /* a word that may stand before the options */
	const char *suffix;      /* of the program, where other operands are commands of its own */
	bool joins_letters;      /* -um stands for -u -m, and -mname for -m name */
	bool runs_classes;       /* the first operand is a class, unless it is a source file */
};

static const struct interpreter interpreters[] = {
	{
		.names = "python pypy",
		.with_value = "-W -X -Q --check-hash-based-pycs --jit",
		.with_code = "-c",
		.with_module = "-m",
		.joins_letters = true,
	},
	{
		.names = "node nodejs",
		.with_value = "-r --require --import --loader --experimental-loader -C --conditions --title --env-file "
			      "--inspect-port --input-type --icu-data-dir --openssl-config --redirect-warnings "
			      "--diagnostic-dir --report-dir --report-directory --report-filename --disable-warning "
			      "--unhandled-rejections --max-http-header-size --dns-result-order --watch-path",
		.with_code = "-e --eval -p --print -pe",
	},
	{
		.names = "java",
		.with_value = "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
			      "--add-opens --add-exports --add-reads --patch-module --limit-modules "
			      "--enable-native-access --source",
		.with_script = "-jar",
		.with_module = "-m --module",
		.runs_classes = true,
	},
	{
		.names = "ruby",
		.with_value = "-I -r -C -E --encoding --enable --disable",
		.with_code = "-e",
		.joins_letters = true,
	},
	{
		.names = "dotnet",
		.with_value = "--additional-deps --additionalprobingpath --depsfile --fx-version --roll-forward "
			      "--runtimeconfig",
		.verb = "exec",
		.suffix = ".dll",
	},
	{ .names = "perl", .with_value = "-I -M -m", .with_code = "-e -E", .joins_letters = true },
	{
		.names = "php",
		.with_value = "-c -d -z -S -t --define --php-ini",
		.with_code = "-r -B -R -E",
		.with_script = "-f -F --file",
		.joins_letters = true,
	},
	{
		.names = "sh bash dash ash ksh mksh zsh",
		.with_value = "-o +o -O +O --rcfile --init-file",
		.with_code = "-c -s",
		.joins_letters = true,
	},
};

static const struct interpreter loader = {
	.with_value = "--library-path --preload --audit --argv0 --inhibit-rpath --glibc-hwcaps-prepend "
		      "--glibc-hwcaps-mask",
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

/* What an interpreter was given to run. */
struct operand {
	const char *text; /* NULL for nothing */
	bool is_path;
	size_t index; /* of its argument */
};

static bool list_has(const char *list, const char *word, size_t length)
{
	for (const char *item = list ?: ""; *item; item += strspn(item, " ")) {
		size_t item_length = strcspn(item, " ");
		if (item_length == length && strncmp(item, word, length) == 0)
			return true;
		item += item_length;
	}
	return false;
}

static const struct interpreter *find_interpreter(const char *path)
{
	const char *name = path_basename(path ?: "");
	if (streq(name, "ld.so") || (text_after(name, "ld-") && strstr(name, ".so")))
		return &loader;

	/* A version may follow the name, as in python3.11. */
	FOREACH(interpreter, interpreters)
		if (list_has(interpreter->names, name, strcspn(name, "0123456789")))
			return interpreter;
	return NULL;
}

static enum option_kind option_kind(const struct interpreter *interpreter, const char *name, size_t length)
{
	if (list_has(interpreter->with_value, name, length))
		return OPTION_WITH_VALUE;
	if (list_has(interpreter->with_code, name, length))
		return OPTION_WITH_CODE;
	if (list_has(interpreter->with_script, name, length))
		return OPTION_WITH_SCRIPT;
	if (list_has(interpreter->with_module, name, length))
		return OPTION_WITH_MODULE;
	return OPTION_ALONE;
}

static struct option read_option(const struct interpreter *interpreter, const char *argument)
{
	struct option option = { .kind = OPTION_ALONE };
	if (!interpreter->joins_letters || text_after(argument, "--")) {
		size_t length = strcspn(argument, "=");
		option.kind = option_kind(interpreter, argument, length);
		option.value = text_after(argument + length, "=");
		return option;
	}

	/* A colon starts the value of a letter that needs none, as in "ruby -W:no-deprecated". */
	for (const char *letter = argument + 1; *letter && *letter != ':'; letter++) {
		option.kind = option_kind(interpreter, (char[]){ argument[0], *letter }, 2);
		if (option.kind == OPTION_ALONE)
			continue;
		if (letter[1])
			option.value = letter + 1;
		break;
	}
	return option;
}

static bool is_option(const struct interpreter *interpreter, const char *argument)
{
	if (interpreter->runs_classes && argument[0] == '@')
		return true; /* a file of further options */
	return argument[0] == '-' || argument[0] == '+';
}

static struct operand find_operand(const struct interpreter *interpreter, const struct text_list *arguments,
                                   size_t first)
{
	for (size_t i = first; i < arguments->count; i++) {
		const char *argument = arguments->items[i];
		if (!*argument || streq(argument, "-"))
			break;
		if (streq(argument, interpreter->verb))
			continue;
		if (!is_option(interpreter, argument)) {
			if (!text_ends_with(argument, interpreter->suffix ?: ""))
				break;
			bool is_path = !interpreter->runs_classes || text_ends_with(argument, ".java");
			return (struct operand){ .text = argument, .is_path = is_path, .index = i };
		}

		struct option option = read_option(interpreter, argument);
		if (option.kind == OPTION_WITH_CODE)
			break;
		/* More options may stand between "java -jar" and the jar. */
		if (option.kind == OPTION_WITH_SCRIPT && !option.value)
			return find_operand(&(struct interpreter){ .with_value = interpreter->with_value }, arguments,
			                    i + 1);
		if (option.kind != OPTION_ALONE && !option.value && i + 1 < arguments->count)
			option.value = arguments->items[++i];
		if (option.kind == OPTION_WITH_SCRIPT || option.kind == OPTION_WITH_MODULE)
			return (struct operand){ .text = option.value, .is_path = option.kind == OPTION_WITH_SCRIPT };
	}
	return (struct operand){ 0 };
}

static char *complete_path(const struct launch *launch, const char *path)
{
	if (*path == '/' || is_empty(launch->cwd))
		return text_copy(path);
	while (text_after(path, "./"))
		path += strlen("./");
	if (streq(launch->cwd, "/"))
		return text_format("/%s", path);
	return text_format("%s/%s", launch->cwd, path);
}

static char *find_executed_path(const struct launch *launch)
{
	/* What is run through a descriptor, or through /proc/self/exe, has no path of its own. */
	const char *path = launch->executed;
	if (is_empty(path) || text_after(path, "/proc/") || text_after(path, "/dev/fd/"))
		return text_copy_or_null(launch->exe);

	/* The process may have changed its folder since, so the kernel's path is the better one if it will do. */
	if (*path != '/' && launch->exe && streq(path_basename(path), path_basename(launch->exe)))
		return text_copy(launch->exe);
	return complete_path(launch, path);
}

char *program_find(const struct launch *launch)
{
	const struct interpreter *interpreter = find_interpreter(launch->executed) ?: find_interpreter(launch->exe);
	struct operand operand = { 0 };
	if (interpreter)
		operand = find_operand(interpreter, &launch->arguments, 1);

	/* The loader may have been given an interpreter. */
	if (interpreter == &loader && find_interpreter(operand.text)) {
		struct operand script =
			find_operand(find_interpreter(operand.text), &launch->arguments, operand.index + 1);
		if (script.text)
			operand = script;
	}

	if (is_empty(operand.text))
		return find_executed_path(launch);
	AUTO_FREE char *text = must(strndup(operand.text, PATH_MAX));
	if (operand.is_path)
		return complete_path(launch, text);
	return TAKE(text, NULL);
}

bool program_is_script(const char *program, const char *exe)
{
	const struct interpreter *interpreter = find_interpreter(exe);
	return program && interpreter && interpreter != &loader && !find_interpreter(program);
}

bool launch_is_python_worker(const struct launch *launch)
{
	for (size_t i = 1; i + 1 < launch->arguments.count; i++)
		if (streq(launch->arguments.items[i], "-c") &&
		    strstr(launch->arguments.items[i + 1], "from multiprocessing."))
			return true;
	return false;
}
