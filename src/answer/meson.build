# Where and why a crash happened, and whether it is new.
answer_sources = files(
  'answer.c', 'bug_book.c', 'bug_memory.c', 'history.c', 'logs.c', 'names.c', 'package.c', 'signature.c', 'stored.c',
  'text.c', 'trace.c', 'tracer.c', 'tracing.c', 'bundle/bundle.c', 'bundle/layout.c', 'bundle/redact.c',
  'bundle/unpack.c', 'symbols/downloads.c', 'symbols/shelf.c', 'symbols/symbols.c',
)
answer_needs = [store, dependency('libsystemd')]
answer = declare_dependency(link_with: static_library('answer', answer_sources, dependencies: answer_needs),
  dependencies: answer_needs)
