/* The program and the service of a crash, by which Burst and eviction count. A process chooses them itself. */
#pragma once

#include "boundary/reader.h"
#include "process/interpreters.h"
#include "process/process.h"
#include "process/service.h"

/* Each is NULL if it is not known. */
struct identity {
	char *program, *service;
};

/* NULL if it is not known. */
char *program_of_process(const struct process *process, struct reader *reader);
/* It may load the process's maps. */
struct identity identity_of_process(struct process *process, const struct process_names *names,
                                    const struct cgroup_names *cgroup, const struct pod_names *pod,
                                    struct reader *reader);
/* From the little that a core's notes tell: the executable, and the start of the command line. */
struct identity identity_of_core(const struct process_names *names, struct reader *reader);
