foreach name : ['core', 'linkmap', 'config', 'record', 'seektable', 'proc', 'runtimes', 'python', 'go_table', 'reports', 'tracing',
                'bundle', 'index', 'containers', 'oom']
  executable(name, 'targets.c', dependencies: [runtimes, packing, cli],
    c_args: '-DFUZZ_TARGET=fuzz_' + name, link_args: '-fsanitize=fuzzer')
endforeach
executable('replies', 'replies.c', dependencies: cli, link_args: '-fsanitize=fuzzer')
