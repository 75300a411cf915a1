# How a program with privileges talks to one without.
boundary_sources = files(
  'calls.c', 'core.c', 'message.c', 'reader.c',
)
boundary_needs = [base]
boundary = declare_dependency(link_with: static_library('boundary', boundary_sources, dependencies: boundary_needs),
  dependencies: boundary_needs)
