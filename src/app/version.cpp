#include <llhttp.h>
#include <nghttp2/nghttp2.h>
#include <openssl/crypto.h>
#include <sqlite3.h>
#include <uv.h>

#include <format>

#include "hookgate/app/commands.h"

namespace hookgate::app {

std::string_view version() {
    return HOOKGATE_VERSION;
}

std::string long_version() {
    return std::format("hookgate {}\nOpenSSL {}, libuv {}, llhttp {}.{}.{}, nghttp2 {}, SQLite {}\n",
                       version(), OpenSSL_version(OPENSSL_VERSION_STRING), uv_version_string(),
                       LLHTTP_VERSION_MAJOR, LLHTTP_VERSION_MINOR, LLHTTP_VERSION_PATCH,
                       nghttp2_version(0)->version_str, sqlite3_libversion());
}

}  // namespace hookgate::app
