sources += files(
  'ca_bundles.cpp',
  'json_filter.cpp',
  'object.cpp',
  'object_reader.cpp',
  'watch.cpp',
  'webhook_selector.cpp',
)
