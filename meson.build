project('corecatch', 'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>= 0.61.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
if host_machine.system() != 'linux' or host_machine.cpu_family() not in ['x86_64', 'aarch64'] \
    or host_machine.endian() != 'little'
  error('corecatch runs only on Linux for x86-64 and little-endian arm64, and this is @0@ for @1@.'.format(
    host_machine.system(), host_machine.cpu_family()))
endif
if not cc.has_header_symbol('unistd.h', 'closefrom') or not cc.has_header_symbol('sys/syscall.h', 'SYS_quotactl_fd')
  error('corecatch needs glibc 2.34 and the headers of Linux 5.14 to build. The portable build runs on older systems.')
endif

add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(cc.get_supported_arguments(
  '-Wshadow', '-Wformat=2', '-Wvla', '-Wmissing-prototypes', '-Wno-missing-field-initializers',
  '-fstack-protector-strong', '-fstack-clash-protection',
), language: 'c')

# The least versions are Debian 11's, against which a test builds. Ubuntu 22.04, RHEL 9 and Amazon Linux 2023 have
# none that is older.
static = get_option('static')
jansson = dependency('jansson', version: '>= 2.13', static: static)
libacl = dependency('libacl', version: '>= 2.2.53', static: static)
libarchive = dependency('libarchive', version: '>= 3.4.3', static: static)
libdw = dependency('libdw', version: '>= 0.183', static: static)
libelf = dependency('libelf', version: '>= 0.183', static: static)
libseccomp = dependency('libseccomp', version: '>= 2.5.1', static: static)
libzstd = dependency('libzstd', version: '>= 1.4.8', static: static)
zlib = dependency('zlib', version: '>= 1.2.11', static: static)
libcurl = dependency('libcurl', version: '>= 7.74', static: static, required: get_option('curl'))
libsystemd = dependency('libsystemd', version: '>= 247', static: static, required: get_option('service'))
# For its demanglers of C++ and Rust, as in binutils 2.35 or later. It has no pkg-config file.
libiberty = cc.find_library('iberty')
if static
  add_project_arguments('-ffunction-sections', '-fdata-sections', language: 'c')
  add_project_link_arguments('-static-pie', '-Wl,--gc-sections', language: 'c')
  if libelf.version() == '0.192'
    libelf = declare_dependency(dependencies: libelf,
      link_with: static_library('elfutils-lacks', 'packaging/elfutils-0.192.c'))
  endif
endif

prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
libexecdir = prefix / get_option('libexecdir')
datadir = prefix / get_option('datadir')
sysconfdir = prefix / get_option('sysconfdir')

subdir('src')
subdir('packaging')
subdir('docs/man')
subdir('tests')
