/* Manners at a terminal. */
#include "cli/terminal.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/text.h"

static volatile sig_atomic_t deferred_signal;

const char *colour(enum colour which)
{
	static const char *const codes[] = { "\033[0m", "\033[1m", "\033[32m", "\033[33m", "\033[31m" };
	if (!is_empty(getenv("NO_COLOR")) || streq(getenv("TERM"), "dumb") || !isatty(STDOUT_FILENO))
		return "";
	return codes[which];
}

enum colour outcome_colour(enum outcome outcome)
{
	if (outcome == OUTCOME_COMPLETE)
		return GREEN;
	if (outcome == OUTCOME_FAILED)
		return RED;
	return YELLOW;
}

size_t terminal_columns(void)
{
	struct winsize size;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
		return SIZE_MAX;
	return size.ws_col ?: 80;
}

void print_wrapped(size_t indent, const char *text)
{
	AUTO_FREE char *safe = text_printable(text);
	size_t width = MAX(20U, sub_or_zero(terminal_columns(), indent));

	const char *rest = safe;
	while (strlen(rest) > width) {
		const char *blank = memrchr(rest, ' ', width + 1) ?: strchr(rest, ' ');
		if (!blank)
			break;
		printf("%.*s\n%*s", (int)(blank - rest), rest, (int)indent, "");
		rest = blank + 1;
	}
	puts(rest);
}

static int draw(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	enum {
		WIDTH = 30
	};
	struct progress_bar *bar = context;

	if (clock_monotonic() >= bar->next_draw_usec && total_bytes > 0) {
		char cells[WIDTH + 1] = "";
		double share = MIN(1.0, (double)done_bytes / total_bytes);
		memset(cells, '#', share * WIDTH);
		fprintf(stderr, "\r%s [%-*s] %3.0f%% of %s\033[K", bar->title, WIDTH, cells, share * 100,
		        size_label(total_bytes).text);
		bar->next_draw_usec = clock_monotonic() + 100 * MSEC;
		bar->is_drawn = true;
	}
	if (deferred_signal)
		return -EINTR;
	return 0;
}

struct progress progress_bar_start(struct progress_bar *bar, const char *title)
{
	*bar = (struct progress_bar){ .title = title, .next_draw_usec = UNLIMITED };
	if (isatty(STDERR_FILENO))
		bar->next_draw_usec = clock_deadline(200 * MSEC);
	return (struct progress){ .report = draw, .context = bar };
}

void progress_bar_end(struct progress_bar *bar)
{
	if (TAKE(bar->is_drawn, false))
		fputs("\r\033[K", stderr);
}

static void defer(int signal_number)
{
	deferred_signal = signal_number;
}

void interrupts_defer(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };

	FOREACH(number, signals) {
		struct sigaction old;
		if (sigaction(*number, NULL, &old) >= 0 && old.sa_handler != SIG_IGN) /* as under nohup */
			sigaction(*number, &(struct sigaction){ .sa_handler = defer }, NULL);
	}
}

int interrupts_pending(void)
{
	return deferred_signal;
}

void interrupts_forget(int signal_number)
{
	if (deferred_signal == signal_number)
		deferred_signal = 0;
}

void interrupts_resume(void)
{
	if (!deferred_signal)
		return;
	signal(deferred_signal, SIG_DFL);
	raise(deferred_signal);
}
