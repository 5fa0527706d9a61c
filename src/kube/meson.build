sources += files(
  'json_filter.cpp',
  'object.cpp',
  'watch.cpp',
  'webhook_selector.cpp',
)
