sources += files(
  'object.cpp',
  'watch.cpp',
  'webhook_selector.cpp',
)
