/* CPython: its fatal errors, and each thread's frames. */
#include <signal.h>

#include "runtime/printed.h"
#include "runtime/python_frames.h"

static void explain(const struct scene *scene, struct explanation *ret)
{
	if (scene->signal != SIGABRT || !scene_has_frame(scene, "Py_FatalError"))
		return;
	ret->message = scene_printed_line(scene, "Fatal Python error: ");
	ret->cause = "A fatal error of the Python interpreter.";
}

const struct runtime runtime_python = { .explain = explain, .find_script_threads = python_find_threads };
