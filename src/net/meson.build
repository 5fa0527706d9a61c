sources += files(
  'address.cpp',
  'deadline.cpp',
  'dialer.cpp',
  'events.cpp',
  'listener.cpp',
  'loop.cpp',
  'low_water.cpp',
  'outbox.cpp',
  'poll.cpp',
  'proxy_protocol.cpp',
  'resolver.cpp',
  'stream.cpp',
)
