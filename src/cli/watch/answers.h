/*
 * What "run" prints and leaves behind. Each bug is answered once, and a repeat takes a line. Answerers are processes of
 * their own, so each adds a line of JSON to a file in memory, from which the later ones and the summary learn of it.
 */
#pragma once

#include "cli/command.h"
#include "cli/living/living.h"
#include "cli/living/waits.h"

#define SUMMARY_NAME "summary.json"

struct answers {
	struct command *command;
	int fd;
};

struct answers answers_new(struct command *command);
/* In an answerer, whose stdout is stderr too. The core comes on the socket. Crashes are numbered from 0. */
void answers_add_crash(const struct answers *answers, const struct living *living, int socket_fd, size_t number);
void answers_add_hang(const struct answers *answers, struct snapshots snapshots, int tracer_fd);
/* has_failed_command says for each crash whether the command's failure can be traced to it. */
void answers_sum_up(const struct answers *answers, const bool *has_failed_command);
