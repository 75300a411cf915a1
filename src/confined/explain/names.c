/* The tables by which frames are passed over, for every runtime. */
#include "explain/names.h"

#include <ctype.h>

#include "base/io.h"
#include "base/text.h"

#define ANONYMOUS "(anonymous namespace)::"

/* Gives the place behind the bracket that closes this one. */
static const char *skip_brackets(const char *text)
{
	size_t depth = 0;
	for (; *text; text++) {
		if (strchr("(<[{", *text))
			depth++;
		else if (strchr(")>]}", *text) && text[-1] != '-' && --depth == 0)
			return text + 1;
	}
	return text;
}

/* "{lambda(int)#2}", "{closure#0}" and "{{closure}}" keep their word. */
static const char *copy_braces(const char *text, FILE *out)
{
	const char *word = text + strspn(text, "{");
	fprintf(out, "{%.*s}", (int)strspn(word, "abcdefghijklmnopqrstuvwxyz"), word);
	return skip_brackets(text);
}

static void cut_suffixes(char *name)
{
	static const char *const suffixes[] = {
		".cold", ".isra",       ".part",   ".constprop", ".lto_priv",
		".llvm", ".localalias", ".__uniq", ".abi0",      " const",
	};

	FOREACH(suffix, suffixes) {
		for (char *found = name; (found = strstr(found, *suffix)); found++) {
			char after = found[strlen(*suffix)];
			if (!after || after == '.' || after == ' ')
				*found = '\0';
			if (!*found)
				break;
		}
	}
	for (size_t length = strlen(name); length > 0 && strchr(" &:", name[length - 1]); length--)
		name[length - 1] = '\0';
}

/* Go numbers its closures, as in "main.run.func2", and OCaml all its functions, as in "camlShop__price_82". */
static bool is_closure_number(const char *function, const char *at)
{
	static const char *const marks[] = { ".func", ".gowrap", ".deferwrap" };

	if (text_after(function, "caml") && isupper((unsigned char)function[4]) && *at == '_' && at[1])
		return !at[1 + strspn(at + 1, "0123456789")];
	FOREACH(mark, marks)
		if (isdigit((unsigned char)*at) && (size_t)(at - function) >= strlen(*mark) &&
		    text_after(at - strlen(*mark), *mark))
			return true;
	return false;
}

char *name_make_plain(const char *function)
{
	char *name = NULL;
	size_t length;
	FILE *out = must(open_memstream(&name, &length));
	for (const char *at = function; *at;) {
		/* Rust's "<Type as Trait>::method" and Go's "main.(*Type).Method" need their brackets. */
		bool names_type = at == function || (*at == '(' && at[-1] == '.');
		if (text_after(at, "operator")) {
			size_t bytes = strlen("operator") + MIN(strspn(at + strlen("operator"), "<>()[]=-"), 2U);
			at += fwrite(at, 1, bytes, out);
		} else if (text_after(at, "::<")) {
			at += strlen("::");
		} else if (text_after(at, ANONYMOUS)) {
			at += strlen(ANONYMOUS);
		} else if (text_after(at, "$_") || text_after(at, "'lambda")) {
			fputs("{lambda}", out); /* as gcc names it */
			at += strcspn(at, ":(");
		} else if (*at == '{') {
			at = copy_braces(at, out);
		} else if (strchr("(<[", *at) && !names_type) {
			at = skip_brackets(at);
		} else if (is_closure_number(function, at)) {
			at += 1 + strspn(at + 1, "0123456789.");
		} else {
			fputc(*at++, out);
		}
	}
	fclose(out);
	cut_suffixes(name);

	/* Go wraps each call of C in "_cgo_HASH_Cfunc_NAME". */
	const char *wrapped = strstr(name, "_Cfunc_") ?: strstr(name, "_C2func_");
	if (text_after(name, "_cgo_") && wrapped)
		text_set(&name, "_cgo%s", wrapped);
	return name;
}

char *name_of_wrapped_lambda(const char *function)
{
	const char *end = strstr(function, "::{lambda") ?: strstr(function, "::$_"), *start = end;
	if (!end || !text_after(function, "std::"))
		return NULL;
	for (int depth = 0; start > function && (depth > 0 || !strchr("<(, ", start[-1])); start--)
		depth += (strchr(")>", start[-1]) != NULL) - (strchr("(<", start[-1]) != NULL);
	AUTO_FREE char *lambda = text_format("%.*s::{lambda}::operator()", (int)(end - start), start);
	return name_make_plain(lambda);
}

char *name_of_module(const char *path)
{
	const char *file = path_basename(path ?: "");
	char *name = must(strndup(file, strcspn(file, ".")));
	for (char *dash; (dash = strrchr(name, '-')) && strpbrk(dash, "0123456789");)
		*dash = '\0';
	return name;
}

/* glibc has several names for one function, such as raise, __raise and __GI_raise. */
static const char *without_libc_prefixes(const char *name)
{
	name += strspn(name, "_");
	name = text_after(name, "GI_") ?: name;
	return name + strspn(name, "_");
}

/* The list is words between blanks. One that ends in a star stands for all names that start so. */
static bool list_has(const char *list, const char *name)
{
	for (const char *word = list; *word; word += strspn(word, " ")) {
		size_t length = strcspn(word, " ");
		if (word[length - 1] == '*' && strncmp(word, name, length - 1) == 0)
			return true;
		if (strncmp(word, name, length) == 0 && !name[length])
			return true;
		word += length;
	}
	return false;
}

bool name_only_reports(const char *name)
{
	static const char *const lists[] = {
		/* C */
		"abort raise gsignal kill pthread_kill tgkill assert_fail assert_fail_base assert_perror_fail",
		"libc_message* libc_fatal libc_assert_fail malloc_printerr* fortify_fail stack_chk_fail* chk_fail",
		/* C++ */
		"cxa_throw cxa_rethrow cxa_call_terminate clang_call_terminate cxa_pure_virtual Unwind_Resume",
		"Unwind_RaiseException std::terminate std::rethrow_exception",
		/* Rust and Go */
		"rust_panic std::panicking::rust_panic_with_hook std::panicking::panic_with_hook runtime.gopanic",
		"runtime.throw runtime.fatal",
		/* CPython, Node and the JVM */
		"Py_FatalError* node::Abort node::Assert node::OOMErrorHandler node::OnFatalError V8_Fatal os::abort",
		"VMError::report_and_die report_vm_error report_fatal",
		"v8::base::OS::Abort v8::internal::Isolate::CreateMessageOrAbort",
		/* Ruby, PHP and Perl */
		"rb_bug* rb_assert_failure* rb_async_bug_errno zend_mm_panic Perl_croak_memory_wrap",
		/* The sanitizers */
		"asan_report_* asan::Report* hwasan_tag_mismatch* msan_warning* ubsan_handle_* sanitizer::Die",
		/* Libraries for logging and checks */
		"g_assertion_message* g_log g_logv g_log_structured* google::LogMessage* qFatal qt_assert*",
		"QMessageLogger::* boost::assertion_failed* folly::detail::safe_assert_terminate*",
		/* Servers */
		"serverAssert* serverPanic ExceptionalCondition errfinish",
	};

	FOREACH(list, lists)
		if (list_has(*list, without_libc_prefixes(name)))
			return true;
	/* A language's own name for it, such as Zig's "posix.abort". */
	if (text_ends_with(name, ".abort"))
		return true;
	/* Abseil has its version in its namespace. */
	return text_after(name, "absl::") && (strstr(name, "log_internal::") || strstr(name, "logging_internal::"));
}

bool name_faults_on_purpose(const char *name)
{
	return list_has("serverAssert* serverPanic", without_libc_prefixes(name));
}

bool name_is_sanitizer(const char *name)
{
	return list_has(
		"__asan* __hwasan* __lsan* __msan* __tsan* __ubsan* __sanitizer* __interception::* __interceptor_* "
		"___interceptor_* asan_thread_start",
		name);
}

bool name_is_library(const char *name)
{
	static const char *const lists[] = {
		"start libc_start_* start_thread clone clone3",
		"std::* gnu_cxx::* cxxabiv1::*",
		/* Where no debug information says in which file they lie. */
		"absl::* boost::* Eigen::* fmt::* folly::* google::* nlohmann::* rapidjson::* spdlog::* toml::*",
		"YAML::* cereal::* CLI::* pybind11::* simdjson::* tbb::*",
		"core::* alloc::* panic_abort::* panic_unwind::* rustc::*",
		"runtime.* runtime/* internal/* reflect.* sync.* sync/* syscall.*",
		"time.* net.* net/* os.* os/* io.* bufio.* context.* log.* fmt.* strings.* bytes.* sort.* slices.*",
	};

	/*
	 * Rust's library implements its traits for its own types and for the basic ones, as in "<usize as
	 * core::...".
	 */
	if (*name == '<') {
		const char *trait = strstr(name, " as ");
		if (trait && !memchr(name, ':', trait - name))
			return name_is_library(trait + strlen(" as "));
		name += strspn(name, "<&");
		name = text_after(name, "dyn ") ?: name;
	}
	FOREACH(list, lists)
		if (list_has(*list, without_libc_prefixes(name)))
			return true;
	/* Rust's runtime has plain symbols such as rust_panic. What lies in a crate has a path. */
	return name_is_sanitizer(name) || (text_after(without_libc_prefixes(name), "rust_") && !strstr(name, "::"));
}

bool file_is_library(const char *path)
{
	static const char *const anywhere[] = { "/include/c++/", "/libsanitizer/", "/compiler-rt/", "/lib/zig/" };
	static const char *const of_packages[] = { "/vcpkg_installed/", "/.conan", "/_deps/", "third_party/",
		                                   "/envs/" };

	if (!path)
		return false;
	FOREACH(folder, anywhere)
		if (strstr(path, *folder))
			return true;
	FOREACH(folder, of_packages)
		if (strstr(path, *folder) && list_has(".h .hh .hpp .hxx .inl .ipp .tcc", strrchr(path, '.') ?: ""))
			return true;
	return list_has("/usr/include/* /usr/local/include/* /usr/lib/gcc/* /usr/lib/llvm* /usr/lib/clang/* /rustc/* "
	                "<autogenerated>",
	                path) ||
	       strstr(path, "/sysroot/usr/include/");
}

const char *name_of_helper(const char *name)
{
	static const struct {
		const char *name, *variants;
	} helpers[] = {
		{ "memmove", "memmove memmove_* memcpy memcpy_* mempcpy mempcpy_*" },
		{ "memset", "memset memset_*" },
		{ "memcmp", "memcmp memcmp_* memcmpeq_* bcmp" },
		{ "strlen", "strlen strlen_* strnlen strnlen_*" },
		{ "strcmp", "strcmp strcmp_* strncmp strncmp_*" },
		{ "strcpy", "strcpy strcpy_* strncpy strncpy_* stpcpy stpcpy_*" },
		{ "free", "free cfree libc_free int_free int_free_*" },
		{ "malloc", "malloc libc_malloc* int_malloc calloc libc_calloc realloc libc_realloc int_realloc" },
	};

	FOREACH(helper, helpers)
		if (list_has(helper->variants, without_libc_prefixes(name)))
			return helper->name;
	return NULL;
}

bool module_is_runtime(const char *path)
{
	return list_has("libc.so* libc-2* libm.so* libpthread* ld-* linux-vdso* libgcc_s* libstdc++* libc++* "
	                "libunwind* libstd-* libasan.* libhwasan.* liblsan.* libtsan.* libubsan.* libclang_rt.*",
	                path_basename(path ?: ""));
}

bool module_is_installed_library(const char *path)
{
	if (!path || !strstr(path_basename(path), ".so"))
		return false;
	return list_has("/usr/lib* /lib*", path) || list_has("libjvm.so libcoreclr.so", path_basename(path));
}
