sources += files(
  'cluster_issuer.cpp',
  'credential.cpp',
  'folder_issuer.cpp',
  'planner.cpp',
  'record.cpp',
  'rivals.cpp',
)
