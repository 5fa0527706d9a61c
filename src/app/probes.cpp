#include "hookgate/app/probes.h"

#include "hookgate/http/parser.h"
#include "hookgate/http/target.h"
#include "hookgate/http/writer.h"
#include "hookgate/net/proxy_protocol.h"
#include "hookgate/net/stream.h"

namespace hookgate::app {
namespace {

constexpr size_t most_clients = 64;
constexpr size_t most_unsent = 4 * MiB;
constexpr Duration client_timeout{10'000};
constexpr http::HeadLimits head_limits{.size = 8 * KiB, .fields = 50};

}  // namespace

class ProbeServer::Client final : public net::Closable,
                                  private net::Stream::Reader,
                                  private http::Parser::Handler {
public:
    using Place = std::list<net::Owned<Client>>::iterator;

    Client(ProbeServer& server, Place place, Descriptor socket, const Ip& peer)
        : Closable(server.loop_),
          server_(server),
          place_(place),
          stream_(net::make_owned<net::Stream>(loop(), std::move(socket), static_cast<Reader&>(*this))),
          parser_(http::Parser::Kind::request, *this),
          deadline_([this] { server_.clients_.erase(place_); }),
          share_(server.unsent_),
          from_loopback_(peer.is_loopback()),
          may_send_proxy_header_(server.is_balancer_(peer)) {
        server.deadlines_.start(deadline_);
    }

private:
    void close() override {
        deadline_.cancel();
        stream_.reset();
        share_.resize(0);
    }

    size_t room() override { return head_limits.size; }
    void on_end(net::Stream::End /*end*/) override { server_.clients_.erase(place_); }
    void on_body(std::string_view /*bytes*/) override {}

    void on_data(std::string_view bytes) override {
        if (!may_send_proxy_header_) return parse(bytes);
        start_.append(bytes);
        const net::ProxyHeader header = net::parse_proxy_header(start_.view());
        if (header.status == net::ProxyHeader::Status::incomplete) return;
        may_send_proxy_header_ = false;
        const bool has_header = header.status == net::ProxyHeader::Status::complete;
        if (has_header) from_loopback_ = false;
        parse(start_.view().substr(has_header ? header.size : 0));
    }

    void parse(std::string_view bytes) {
        using Outcome = http::Parser::Outcome;
        const Outcome outcome = parser_.parse(bytes, head_limits);
        if (answered_ || outcome == Outcome::incomplete) return;
        answer({outcome == Outcome::malformed ? 400 : 431, std::string(parser_.fault()) + "\n"}, true);
    }

    void on_head(const http::Head& request) override {
        const bool is_head = request.method == "HEAD";
        if (request.method != "GET" && !is_head) return answer({405, "only GET and HEAD are served\n"}, true);
        const bool is_forwarded =
            request.has(http::Role::forwarded_for) || request.has(http::Role::forwarding);
        answer(server_.pages_(http::path_of(request.target), from_loopback_ && !is_forwarded), !is_head);
    }

    void answer(const Page& page, bool with_body) {
        answered_ = true;
        deadline_.cancel();
        while (!share_.resize(page.body.size()) && server_.deadlines_.expire_oldest({})) {
        }
        server_.deadlines_.start(deadline_);

        Buffer& out = stream_->output();
        http::write_reply_head(out, http::own_reply(page.status, page.body.size(), page.type));
        if (page.status == 405) http::write_field(out, "Allow", "GET, HEAD");
        out.append("Cache-Control: no-store\r\nConnection: close\r\n", http::end_of_head);
        if (with_body) stream_->write(page.body);
        stream_->finish();
    }

    ProbeServer& server_;
    Place place_;
    net::Owned<net::Stream> stream_;
    http::Parser parser_;
    net::Deadline deadline_;
    Budget::Share share_;
    Buffer start_;
    bool from_loopback_;
    bool may_send_proxy_header_;
    bool answered_ = false;
};

ProbeServer::ProbeServer(net::Loop& loop, Pages pages, IsBalancer is_balancer)
    : loop_(loop),
      pages_(std::move(pages)),
      is_balancer_(std::move(is_balancer)),
      deadlines_(loop, client_timeout) {
    unsent_.set_limit(most_unsent);
}

void ProbeServer::listen(Descriptor socket) {
    listener_.reset();
    std::swap(socket_, socket);
    if (!socket_) return;
    listener_.emplace(loop_, socket_.get(), [this](Descriptor accepted, const Ip& peer) {
        if (clients_.size() >= most_clients) deadlines_.expire_oldest({});
        const auto place = clients_.emplace(clients_.end());
        *place = net::make_owned<Client>(*this, place, std::move(accepted), peer);
    });
}

ProbeServer::~ProbeServer() = default;

}  // namespace hookgate::app
