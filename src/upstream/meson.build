sources += files(
  'attempt.cpp',
  'check.cpp',
  'connection.cpp',
  'endpoint.cpp',
  'fetch.cpp',
  'health_checker.cpp',
  'host_watch.cpp',
  'path_health.cpp',
  'pool.cpp',
  'review.cpp',
  'route.cpp',
  'views.cpp',
)
