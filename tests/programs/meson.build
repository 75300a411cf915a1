# Programs that the tests crash, or that stand around the product. Tests look for their frames, so none is optimised.
plain = ['optimization=0', 'debug=true', 'b_sanitize=none']
package_note = ['-Xlinker', '--package-metadata={"type":"deb","name":"crasher-package","version":"1.2-3"}']

executable('crasher', 'crasher.c', 'traits.c', dependencies: dependency('threads'),
  override_options: ['optimization=1', 'debug=true', 'b_sanitize=none'], c_args: ['-fno-optimize-sibling-calls'],
  link_args: package_note)
executable('corecheck', 'corecheck.c', override_options: ['b_sanitize=none'])
executable('bothways', 'bothways.c', override_options: ['b_sanitize=none'])
foreach name : ['faults', 'pause', 'slowstart']
  shared_module(name, name + '.c', name_prefix: '', override_options: ['b_sanitize=none'])
endforeach

shared_module('plugin', 'plugin.c', name_prefix: '', override_options: plain)

if get_option('tests').enabled()
  add_languages('cpp', native: false)
  executable('terminate', 'terminate.cc', override_options: plain)
  executable('fuseserver', 'fuseserver.c', dependencies: dependency('fuse3'), override_options: plain)
  executable('tiny32', 'tiny32.c', c_args: ['-m32', '-fno-stack-protector'], link_args: ['-m32', '-nostdlib', '-static'],
    pie: false, override_options: plain + ['b_pie=false'])
endif
