/*
 * In a stripped program a place needs some other name for the signature. Its offset in the file would move with every
 * build. But even such a program lists its functions, for unwinding. A function is known by its length, and by its rank
 * among those of that length. No two in one file are alike so, and a change elsewhere seldom moves it.
 */
#pragma once

#include "tracer/image.h"

/* "#LENGTH.RANK+0xOFFSET", or NULL if the binary has no such list. */
char *landmark_find(Dwfl_Module *module, uint64_t address);
