# The folder of crashes: its files, its room, and what stays in it.
store_sources = files(
  'binaries.c', 'bug_files.c', 'by_path.c', 'catalog.c', 'counters.c', 'files.c', 'index.c', 'lock.c', 'names.c',
  'old_access.c', 'records.c', 'space.c', 'store.c', 'writer.c', 'corefile/compress.c', 'corefile/corefile.c',
  'corefile/remains.c', 'corefile/seekable.c', 'corefile/view.c', 'retention/ages.c', 'retention/evict.c',
  'retention/eviction.c', 'retention/inventory.c', 'retention/orphans.c', 'retention/prune.c',
  'retention/stored_crash.c', 'retention/turns.c',
)
store_needs = [crash, libacl, libzstd]
store = declare_dependency(link_with: static_library('store', store_sources, dependencies: store_needs),
  dependencies: store_needs)
