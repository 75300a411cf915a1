/*
 * The signature, which is the same for the same bug in any build.
 *
 * Signal handlers are passed over, and so are frames that only report a bug: abort, a runtime's panic code, a
 * sanitizer, a logging library's check, and the program's own helpers that never return. A helper such as memcpy or
 * free is kept under its common name. The next three functions of the program's own follow, without arguments,
 * template parameters or hashes, and a lambda is named for the function that holds it. A function is a library's if
 * its source lies among the system's or a package manager's headers, or if its namespace is that of a common library.
 *
 * They end where a signal interrupted something else, at a return address that is in no binary, and at an interpreter.
 * For Python and a JVM, the top three functions outside the language's own library are added. An exception of Node or
 * .NET has only its own language's frames. A stack overflow is known by the set of functions in its recursion, since
 * it may strike at any of them. A function without a name is known by its length.
 */
#pragma once

#include "base/text.h"
#include "crash/record.h"
#include "explain/findings.h"

/* The names that stand for the bug, the innermost first. They are printable. */
void signature_frames(const struct findings *findings, struct text_list *ret);
/* Sixteen hexadecimal digits. */
char *signature_make(uint64_t signal_number, char *const *names, size_t count);
/* Gives the record its signature, and the names behind it. The record must have its stack. */
void signature_take(const struct findings *findings, struct record *record);
/* Gives the record the crashed thread's frames, and says of each whether it is the program's own. */
void signature_store_stack(const struct findings *findings, struct record *record);
