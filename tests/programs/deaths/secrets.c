/* Crashes with secrets in its stack, its registers and another thread's stack. None of them is in its file. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef char vector __attribute__((vector_size(16)));

static pthread_barrier_t planted;

static void plant(volatile char *place, const char *name)
{
	snprintf((char *)place, 32, "%s-%s-%d", name, getenv("SEED"), 4711);
}

static void *keep_token(void *unused)
{
	volatile char token[32];
	plant(token, "thread");
	pthread_barrier_wait(&planted);
	while (token[0])
		pause();
	return unused;
}

static __attribute__((noinline)) int check_password(volatile const int *attempts, uint64_t pin, vector key)
{
	return *attempts + (int)pin + key[pin % 16]; // NOLINT(clang-analyzer-core.NullDereference)
}

int main(int argc, char **argv)
{
	volatile char password[32], pin[32], key[32];
	plant(password, "stack");
	plant(pin, "pin");
	plant(key, "vector");
	pthread_barrier_init(&planted, NULL, 2);
	pthread_create(&(pthread_t){ 0 }, NULL, keep_token, NULL);
	pthread_barrier_wait(&planted);

	uint64_t in_register;
	vector in_vector;
	memcpy(&in_register, (char *)pin, sizeof(in_register));
	memcpy(&in_vector, (char *)key, sizeof(in_vector));
	return check_password((int *)argv[argc], in_register, in_vector) + password[0];
}
