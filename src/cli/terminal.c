/* Manners at a terminal. */
#include "cli/terminal.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/text.h"

static volatile sig_atomic_t deferred_signal;
/* Behind a pager, the terminal is no longer stdout. */
static int terminal_fd = STDOUT_FILENO;
static FILE *pager;

void pager_start(void)
{
	const char *command = getenv("PAGER") ?: "less";
	/* Under sudo, the pager would give its user a shell of root's. */
	if (getenv("SUDO_UID") && setenv("LESSSECURE", "1", true) >= 0 && *command && !streq(command, "cat"))
		command = "less";
	if (!isatty(STDOUT_FILENO) || streq(getenv("TERM"), "dumb") || !*command || streq(command, "cat"))
		return;

	/* With these options, less shows what fits on one screen and ends. 127 says that there is no such program. */
	setenv("LESS", "FRXK", false);
	AUTO_FREE char *line = text_format("{ %s\n} 2>/dev/null; [ $? != 127 ] || cat", command);
	pager = popen(line, "we"); // NOLINT(cert-env33-c): PAGER is a command line of the caller's own.
	if (!pager)
		return;
	terminal_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (isatty(STDERR_FILENO))
		dup2(fileno(pager), STDERR_FILENO);
	dup2(fileno(pager), STDOUT_FILENO);
	setvbuf(stdout, NULL, _IOLBF, 0);
}

void pager_end(void)
{
	if (!pager)
		return;
	fflush(stdout);
	dup2(terminal_fd, STDOUT_FILENO);
	dup2(terminal_fd, STDERR_FILENO);
	signal(SIGINT, SIG_IGN);
	pclose(TAKE(pager, NULL));
}

const char *colour(enum colour which)
{
	static const char *const codes[] = { "\033[0m", "\033[1m", "\033[32m", "\033[33m", "\033[31m" };
	if (!is_empty(getenv("NO_COLOR")) || streq(getenv("TERM"), "dumb") || !isatty(terminal_fd))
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
	if (ioctl(terminal_fd, TIOCGWINSZ, &size) < 0)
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
