/* What a function's name says of its part in a crash. */
#pragma once

#include "explain/findings.h"

/* Without what changes from build to build: parameters, template arguments, lambda numbers and clone suffixes. */
char *name_make_plain(const char *function);
/* The plain name of the lambda that a template of the C++ library calls, and may have inlined. NULL for none. */
char *name_of_wrapped_lambda(const char *function);
/* The name of a binary or a script without its version, as "libshop" for /opt/libshop-2.so.1. */
char *name_of_module(const char *path);

/* These take a plain name. */
/* It reports a bug that its caller has found, as abort() does. */
bool name_only_reports(const char *name);
/* It reports one with a fault of its own making. */
bool name_faults_on_purpose(const char *name);
bool name_is_sanitizer(const char *name);
/* It is part of a language's own library, of a common one of headers, or of what starts a thread. */
bool name_is_library(const char *name);
/* For memmove(), free() and the like, one name for all their variants; else NULL. */
const char *name_of_helper(const char *name);

/* A source file of the system, of the compiler, or of a library of headers. Here and below, path may be NULL. */
bool file_is_library(const char *path);
/* The C library, the C++ and Rust libraries, the sanitizers and the loader. */
bool module_is_runtime(const char *path);
/* A library that came with the system or with a JVM or .NET. */
bool module_is_installed_library(const char *path);
