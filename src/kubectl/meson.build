kubectl_sources = files(
  'main.cpp',
)
