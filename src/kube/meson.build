sources += files(
  'ca_bundles.cpp',
  'client.cpp',
  'object.cpp',
  'object_reader.cpp',
  'patcher.cpp',
  'watch.cpp',
  'webhook_selector.cpp',
)
