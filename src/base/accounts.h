/* Users and groups, from the local files alone: the name service may be the process that crashed. */
#pragma once

#include <linux/capability.h>

#include "base/base.h"
#include "base/units.h"

/* Reads the users now, for a program that is about to lose sight of /etc. */
void accounts_keep_users(void);
/* Both take a name or a number, and give -ESRCH for a name that is not there. */
int account_find_user(const char *name, uid_t *ret_uid, gid_t *ret_gid);
int account_find_group(const char *name, gid_t *ret);
/* Whether the user's own programs can have this group as theirs. */
bool account_has_group(uid_t uid, gid_t gid);
/* The name, or else the number. */
struct label account_user_label(uint64_t uid);

/* Giving up capabilities, and becoming another user. */
#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Acts on the calling thread, and on those that it starts later. */
int rights_keep_capabilities(uint64_t mask);
int rights_become(uid_t uid, gid_t gid);
