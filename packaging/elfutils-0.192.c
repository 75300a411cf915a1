/*
 * The static libraries of elfutils 0.192, which Debian 13 has, call these functions and lack them. Each wraps one of
 * the C library's for a tree whose first member is its root. The rest of a tree is a lock, which is unused by default.
 */
#include <search.h>
#include <stddef.h>

void *eu_tsearch(const void *key, void **root, comparison_fn_t compare);
void *eu_tfind(const void *key, void **root, comparison_fn_t compare);
void *eu_tdelete(const void *key, void **root, comparison_fn_t compare);
void eu_tdestroy(void **root, void (*free_node)(void *));
void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, void (*free_node)(void *));

void *eu_tsearch(const void *key, void **root, comparison_fn_t compare)
{
	return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, comparison_fn_t compare)
{
	return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, comparison_fn_t compare)
{
	return tdelete(key, root, compare);
}

void eu_search_tree_init(void **root)
{
	*root = NULL;
}

void eu_tdestroy(void **root, void (*free_node)(void *))
{
	tdestroy(*root, free_node);
	*root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
	eu_tdestroy(root, free_node);
}
