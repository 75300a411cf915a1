foreach name : ['base', 'config', 'elfcore', 'process', 'store', 'seekable', 'plan', 'decide', 'roads']
  test(name, executable('test-' + name, 'test_' + name + '.c', dependencies: [layers, cmocka]), timeout: 300)
endforeach
