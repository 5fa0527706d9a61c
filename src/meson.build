sources = []
foreach folder : ['base', 'config', 'gate', 'http', 'tls', 'net', 'overload', 'certs', 'spool', 'upstream', 'proxy', 'kube', 'issuer', 'downstream', 'app']
  subdir(folder)
endforeach

headers = include_directories('../include')

core = declare_dependency(
  link_with: static_library(
    'hookgate', sources,
    cpp_args: '-DHOOKGATE_VERSION="@0@"'.format(meson.project_version()),
    include_directories: headers,
    dependencies: libraries,
    pic: false,
  ),
  include_directories: headers,
  dependencies: libraries,
)
