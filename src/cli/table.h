/* Aligned tables that fit the terminal. Every cell is made printable. */
#pragma once

#include "cli/terminal.h"

#define TABLE_MAX_COLUMNS 12

struct column {
	const char *title;
	bool right;         /* aligned */
	bool is_cut_last;   /* the columns before it are cut first */
	bool is_needed;     /* it is shown even on a narrow terminal */
	unsigned gives_way; /* it is left out if that one has too little room; the highest goes first */
};

struct cell {
	char *text;
	size_t width;
	enum colour colour;
};

/* Columns are in order of worth: on a narrow terminal the last that fits is cut, and the rest are left out. */
struct table {
	const struct column *columns;
	size_t column_count;
	struct cell *cells;
	size_t cell_count;
	size_t widths[TABLE_MAX_COLUMNS];
	bool has_printed_titles;
};

void table_add(struct table *table, enum colour colour, const char *text);
/* Makes a column wide enough for a cell that will be added after some flush. */
void table_widen(struct table *table, size_t column, const char *text);
/* Prints the rows that were added since the last call. Columns only ever widen. */
void table_flush(struct table *table);
