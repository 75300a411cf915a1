# The config file, and the kernel's settings.
config_sources = files(
  'config.c', 'dsn.c', 'lexer.c', 'register.c', 'settings.c', 'values.c',
)
config_needs = [base]
config = declare_dependency(link_with: static_library('config', config_sources, dependencies: config_needs),
  dependencies: config_needs)
