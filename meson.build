project('corecatch', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true', 'sysconfdir=/etc'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(cc.get_supported_arguments(
  '-Wshadow', '-Wformat=2', '-Wvla', '-Wmissing-prototypes', '-Wno-missing-field-initializers',
  '-fstack-protector-strong', '-fstack-clash-protection',
), language: 'c')

prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
libexecdir = prefix / get_option('libexecdir')
datadir = prefix / get_option('datadir')
sysconfdir = prefix / get_option('sysconfdir')

subdir('src')
subdir('packaging')
subdir('docs/man')
subdir('tests')
