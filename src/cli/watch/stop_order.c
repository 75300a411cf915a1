/* One number, which both processes change atomically. */
#include "cli/watch/stop_order.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define NO_ORDER 0
#define OBEYED (-1)

struct stop_order {
	atomic_int state; /* one of the two above, or the signal with which the front is to stop */
};

struct stop_order *stop_order_new(void)
{
	void *order = mmap(NULL, sizeof(struct stop_order), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (order == MAP_FAILED)
		return NULL;
	return order;
}

void stop_order_give(struct stop_order *order, pid_t front, int signal_number)
{
	/* While another tracer has the command, the watcher does not hear that an earlier stop has ended. */
	stop_order_withdraw(order, front);

	atomic_store(&order->state, signal_number);
	if (signal_number == SIGSTOP)
		kill(front, SIGSTOP); /* it cannot be blocked, so the kernel does the rest */
	else
		kill(front, SIGCHLD);
}

void stop_order_withdraw(struct stop_order *order, pid_t front)
{
	int state = atomic_exchange(&order->state, NO_ORDER);
	if (state == OBEYED || state == SIGSTOP)
		kill(front, SIGCONT);
}

void stop_order_obey(struct stop_order *order)
{
	int number = atomic_load(&order->state);
	if (number == NO_ORDER || number == SIGSTOP)
		return;

	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	signal(number, SIG_DFL);

	/* The signal waits before the order counts as obeyed. So a SIGCONT from the watcher cancels it, or ends the
	 * stop. */
	raise(number);
	if (!atomic_compare_exchange_strong(&order->state, &number, OBEYED)) {
		sigtimedwait(&only, NULL, &(struct timespec){ 0 }); /* the order has been withdrawn meanwhile */
		return;
	}
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
	atomic_compare_exchange_strong(&order->state, &(int){ OBEYED }, NO_ORDER);
}
