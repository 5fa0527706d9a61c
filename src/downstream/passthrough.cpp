#include "hookgate/downstream/passthrough.h"

namespace hookgate::downstream {

using upstream::Attempt;
using upstream::Readiness;

Passthrough::Passthrough(Connection& connection, const proxy::VirtualHost& site)
    : Session(connection.context()),
      connection_(connection),
      site_(site),
      began_(loop().now()),
      attempt_(connection.context().upstream, *this),
      give_up_(loop(), [this] { connection_.abort(); }) {}

void Passthrough::close() {
    attempt_.cancel();
    give_up_.cancel();
}

void Passthrough::on_data(std::string_view bytes) {
    first_bytes_.append(bytes);
    dispatch();
}

void Passthrough::dispatch() {
    // After a reload, the site may not know its backend yet.
    if (site_.backends.empty()) return give_up_.schedule();
    attempt_.set_target(site_.backends.front(), upstream::Route::none);
    attempt_.readiness() == Readiness::ready ? attempt_.start(true) : attempt_.hold();
    if (attempt_.state() == Attempt::State::sending) on_connected();
}

void Passthrough::on_health_change() {
    const Readiness readiness = attempt_.readiness();
    const bool is_held = attempt_.state() == Attempt::State::held;
    if (attempt_.backend().retired || is_held != (readiness != Readiness::ready)) return dispatch();
    if (!is_held) return;
    if (loop().now() - began_ >=
        proxy::longest_wait(readiness, attempt_.backend().settings(), connection_.context().snapshot()))
        return give_up_.schedule();
    if (readiness != Readiness::checking) attempt_.request_check();
}

}  // namespace hookgate::downstream
