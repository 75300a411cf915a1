/* The two halves of "corecatch import": import.c reads a file, and import_core.c makes a crash of it. */
#pragma once

#include "cli/command.h"
#include "store/by_path.h"
#include "store/writer.h"

struct import {
	struct command *command;
	const char *name;      /* of the file, as it was given */
	struct record *record; /* what is known beside the core */
	bool is_bundle;
	char *error_report; /* a JVM's, from a bundle */
	struct given_binaries binaries;
	struct reader packer;
	struct writer writer; /* has the core, under a name that no crash has */
};

/* Gives an exit status. */
int import_core(struct import *import);
