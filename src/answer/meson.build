# Where and why a crash happened, and whether it is new.
answer_sources = files(
  'ask_tracer.c', 'bug_book.c', 'bug_memory.c', 'logs.c', 'package.c', 'trace.c', 'bundle/bundle.c',
  'bundle/layout.c', 'bundle/unpack.c', 'symbols/downloads.c', 'symbols/search.c', 'symbols/symbols.c',
)
if libsystemd.found()
  answer_sources += files('journal.c')
endif
answer_needs = [store, libsystemd]
answer = declare_dependency(link_with: static_library('answer', answer_sources, dependencies: answer_needs),
  dependencies: answer_needs)
