sources += files(
  'connection.cpp',
  'http1.cpp',
  'http2.cpp',
  'http2_call.cpp',
  'http2_head.cpp',
  'server.cpp',
  'turnstile.cpp',
)
