/* Which rule, hooks and filters apply to a crash. */
#pragma once

#include "config/config.h"
#include "crash/record.h"

bool match_fits(const struct match *match, const struct record *record);
/* Every kind must hold; patterns of one kind are alternatives. */
bool matches_hold(const struct matches *matches, const struct record *record);
bool section_matches(const struct section *section, const struct record *record);
/* Whether the section is a hook that is to be chosen for this crash. */
bool hook_matches(const struct section *section, const struct record *record);
/* Whether the section is a hook that has yet to succeed for this crash, or to be chosen for it. */
bool hook_is_awaited(const struct section *section, const struct record *record);
/* The first of the operator's rules that matches, or else the built-in one if that does, or NULL. */
const struct section *rule_find(const struct config *config, const struct record *record);
/* The main settings, with the built-in rule's laid over them if it matches, and then those of the crash's rule. */
struct settings rule_settings(const struct config *config, const struct record *record);
