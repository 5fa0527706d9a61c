kubectl_sources = files(
  'check.cpp',
  'check_child.cpp',
  'check_cluster.cpp',
  'main.cpp',
)
