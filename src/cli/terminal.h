/* Manners at a terminal: colour, width, progress, and Ctrl-C. */
#pragma once

#include "base/stream.h"
#include "crash/record.h"

enum colour {
	PLAIN,
	BOLD,
	GREEN,
	YELLOW,
	RED
};

/* If stdout is a terminal, what is printed from here on goes through $PAGER. The end waits for that. */
void pager_start(void);
void pager_end(void);

/* The escape sequence that starts it, or "" if stdout is no terminal or NO_COLOR is set. PLAIN ends it. */
const char *colour(enum colour which);
enum colour outcome_colour(enum outcome outcome);
/* SIZE_MAX if stdout is no terminal. */
size_t terminal_columns(void);
/* Prints the rest of a line that has reached indent, safely, and wrapped to the terminal. */
void print_wrapped(size_t indent, const char *text);

struct progress_bar {
	const char *title;
	uint64_t next_draw_usec;
	bool is_drawn;
};

/* It appears on a terminal's stderr once work has taken a while, and gives -EINTR after Ctrl-C. */
struct progress progress_bar_start(struct progress_bar *bar, const char *title);
void progress_bar_end(struct progress_bar *bar);

/* From here on, Ctrl-C and its kin only set a mark, so that temporary files can be removed. */
void interrupts_defer(void);
int interrupts_pending(void);
void interrupts_forget(int signal_number);
/* Dies of the marked signal, if there is one. */
void interrupts_resume(void);
