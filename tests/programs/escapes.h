/* What a program that has been taken over might try. All of it is aimed at what the test has set up. */
#pragma once

/* Reads PROGRAM.plan, which the test has written: a line with what to do, and then the paths and the PID to aim at. */
const char *plan_read(void);
/* Gives the names of the attempts that have worked, or "none". input_fd is one that the program was handed. */
char *escapes_try(int input_fd);
