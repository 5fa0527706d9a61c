#include "hookgate/downstream/acceptor.h"

namespace hookgate::downstream {

Acceptor::Acceptor(net::Loop& loop, overload::Manager& overload, net::Listener::OnAccept on_accept)
    : loop_(loop),
      overload_(overload),
      on_accept_(std::move(on_accept)),
      retry_(loop, [this] { admit_queued(); }) {}

void Acceptor::set_port(std::shared_ptr<const Descriptor> port) {
    if (port == port_) return;
    if (listener_) listener_->accept_queued();
    listener_.reset();
    port_ = std::move(port);
    if (!port_) return;
    const auto on_accept = [this](Descriptor socket, const Ip& peer) {
        overload_.usage().queued_connections.add();
        queue_.push_back({std::move(socket), peer});
        admit_queued();
    };
    listener_.emplace(loop_, port_->get(), on_accept, [this] { return has_room() && queue_.empty(); });
}

bool Acceptor::has_room() {
    const bool room = overload_.has_room_for_connection();
    overload_.report_waiting_callers(room ? 0
                                          : queue_.size() + (listener_ ? listener_->backlog_length() : 0));
    return room;
}

void Acceptor::admit_queued() {
    for (; !queue_.empty() && has_room(); queue_.pop_front()) {
        overload_.usage().connections.add();
        overload_.usage().queued_connections.add(-1);
        on_accept_(std::move(queue_.front().socket), queue_.front().peer);
    }
    if (!queue_.empty()) retry_.start(net::Listener::pause_when_full);
}

}  // namespace hookgate::downstream
