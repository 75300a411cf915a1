foreach name : ['core', 'linkmap', 'config', 'record', 'seektable', 'proc']
  executable(name, 'targets.c', dependencies: layers,
    c_args: '-DFUZZ_TARGET=fuzz_' + name, link_args: '-fsanitize=fuzzer')
endforeach
