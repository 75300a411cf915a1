/* Aligned tables that fit the terminal. */
#include "cli/table.h"

#include <wchar.h>

#include "base/text.h"

#define GAP 2
#define MIN_CUT_WIDTH 10
#define NEEDED_WIDTH 20U

/* Gives how many bytes fit in most columns, and their width. */
static size_t fit(const char *text, size_t most, size_t *ret_width)
{
	mbstate_t state = { 0 };
	size_t length = 0, width = 0;
	while (text[length]) {
		wchar_t character = 'x';
		size_t step = 1;
		if ((unsigned char)text[length] >= 0x80)
			step = mbrtowc(&character, text + length, MB_LEN_MAX, &state);
		if (step > MB_LEN_MAX)
			step = 1; /* no character of this locale */
		size_t columns = MAX(0, wcwidth(character));
		if (width + columns > most)
			break;
		width += columns;
		length += step;
	}
	*ret_width = width;
	return length;
}

void table_add(struct table *table, enum colour cell_colour, const char *text)
{
	size_t *width = &table->widths[table->cell_count % table->column_count];
	struct cell *cell = APPEND(table->cells, table->cell_count);
	if (!*text)
		text = "-";
	*cell = (struct cell){ .text = text_printable(text), .colour = cell_colour };
	fit(cell->text, SIZE_MAX, &cell->width);
	*width = MAX(*width, cell->width);
}

void table_widen(struct table *table, size_t column, const char *text)
{
	AUTO_FREE char *printable = text_printable(text);
	size_t width;
	fit(printable, SIZE_MAX, &width);
	table->widths[column] = MAX(table->widths[column], width);
}

/* What this column must leave for a later one that is cut last. */
static size_t width_to_leave(const struct table *table, size_t column)
{
	for (size_t i = column + 1; i < table->column_count; i++)
		if (table->columns[i].is_cut_last)
			return MAX(table->widths[i], strlen(table->columns[i].title)) + GAP;
	return 0;
}

static void print_cell(const struct cell *cell, size_t width, bool right, bool is_last)
{
	size_t shown = cell->width, length = strlen(cell->text);
	const char *mark = "";
	if (cell->width > width) {
		mark = "...";
		length = fit(cell->text, width - strlen(mark), &shown);
	}

	int padding = width - shown - strlen(mark);
	if (right)
		printf("%*s", TAKE(padding, 0), "");
	if (cell->colour == PLAIN)
		printf("%.*s%s", (int)length, cell->text, mark);
	else
		printf("%s%.*s%s%s", colour(cell->colour), (int)length, cell->text, mark, colour(PLAIN));
	if (!is_last)
		printf("%*s", GAP + padding, "");
}

static void print_row(const struct table *table, const struct cell *cells, const size_t *widths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (widths[i] > 0)
			print_cell(&cells[i], widths[i], table->columns[i].right, i + 1 == count);
	putchar('\n');
}

/* Whether the column must go, so that the needed one fits behind those that stay longer. */
static bool must_give_way(const struct table *table, size_t column)
{
	size_t width = 0, order = table->columns[column].gives_way;
	for (size_t i = 0; order > 0 && i < table->column_count; i++) {
		size_t own_width = MAX(table->widths[i], strlen(table->columns[i].title));
		if (table->columns[i].is_needed)
			return width + MIN(own_width, NEEDED_WIDTH) > terminal_columns();
		if (table->columns[i].gives_way <= order)
			width += own_width + GAP;
	}
	return false;
}

void table_flush(struct table *table)
{
	struct cell titles[TABLE_MAX_COLUMNS];
	size_t widths[TABLE_MAX_COLUMNS], count = 0;

	for (size_t room = terminal_columns(); count < table->column_count; count++) {
		const char *title = table->columns[count].title;
		titles[count] = (struct cell){ .text = (char *)title, .width = strlen(title), .colour = BOLD };
		size_t width = MAX(table->widths[count], strlen(title));
		widths[count] = 0;
		if (must_give_way(table, count))
			continue;
		if (width > room && room < MIN_CUT_WIDTH)
			break;
		widths[count] = MIN(width, MAX(sub_or_zero(room, width_to_leave(table, count)), (size_t)MIN_CUT_WIDTH));
		room = sub_or_zero(room, widths[count] + GAP);
	}
	while (count > 0 && widths[count - 1] == 0)
		count--;

	if (table->cell_count > 0 && !TAKE(table->has_printed_titles, true))
		print_row(table, titles, widths, count);
	for (size_t i = 0; i < table->cell_count; i += table->column_count)
		print_row(table, table->cells + i, widths, count);

	FOREACH_N(cell, table->cells, table->cell_count)
		free(cell->text);
	free(TAKE(table->cells, NULL));
	table->cell_count = 0;
}
