# Programs that the tests crash, or that stand around the product. Tests look for their frames, so none is optimised.
plain = ['optimization=0', 'debug=true', 'b_sanitize=none']
package_note = ['-Xlinker', '--package-metadata={"type":"deb","name":"crasher-package","version":"1.2-3"}']
if not cc.has_multi_link_arguments(package_note)
  package_note = []
endif

crasher = executable('crasher', 'crasher.c', 'traits.c', dependencies: dependency('threads'),
  override_options: ['optimization=1', 'debug=true', 'b_sanitize=none'], c_args: ['-fno-optimize-sibling-calls'],
  link_args: package_note)
corecheck = executable('corecheck', 'corecheck.c', override_options: ['b_sanitize=none'])
with_cores = executable('with-cores', 'with_cores.c', dependencies: cli)

# "meson test" needs no more.
if not get_option('test_programs') and not get_option('benchmarks').enabled()
  subdir_done()
endif

executable('bothways', 'bothways.c', override_options: ['b_sanitize=none'])
foreach name : ['bothways_socket', 'faults', 'mocks', 'pause']
  shared_module(name, name + '.c', name_prefix: '', dependencies: headers, override_options: ['b_sanitize=none'])
endforeach

shared_module('plugin', 'plugin.c', name_prefix: '', override_options: plain)

if get_option('test_programs')
  add_languages('cpp', native: false)
  executable('terminate', 'terminate.cc', override_options: plain)
  # The guests have other versions of libfuse.
  executable('fuseserver', 'fuseserver.c', dependencies: dependency('fuse3', static: true), override_options: plain)
  as_32_bits = ['-m32']
  if host_machine.cpu_family() == 'aarch64'
    as_32_bits = ['--target=armv7a-linux-gnueabihf', '-Wno-branch-protection']
  endif
  executable('tiny32', 'tiny32.c', c_args: as_32_bits + ['-fno-stack-protector'],
    link_args: as_32_bits + ['-nostdlib', '-static'], pie: false, override_options: plain + ['b_pie=false'])
endif

if not get_option('test_programs')
  subdir_done()
endif

# The real reader, packer, courier and tracer, each taken over once it has confined itself.
foreach name, program : {'reader': [reader, parsers], 'packer': [packer, packing], 'courier': [courier, [parsers, libcurl]]}
  executable('hostile-' + name, 'hostile_reader.c', 'escapes.c', objects: program[0].extract_all_objects(recursive: false),
    dependencies: program[1], link_args: '-Wl,--wrap=serve')
endforeach
executable('hostile-tracer', 'hostile_tracer.c', 'escapes.c', objects: tracer.extract_all_objects(recursive: false),
  dependencies: tracer_libraries, link_args: '-Wl,--wrap=examine')
executable('hostile-storer', 'hostile_storer.c', 'escapes.c', objects: storer_program.extract_all_objects(recursive: false),
  dependencies: storer, link_args: '-Wl,--wrap=confine_to_store')
