sources += files(
  'acceptor.cpp',
  'connection.cpp',
  'http1.cpp',
  'http2.cpp',
  'http2_frame_checker.cpp',
  'http2_head.cpp',
  'http2_stream.cpp',
  'passthrough.cpp',
  'server.cpp',
  'session.cpp',
  'tunnel.cpp',
)
