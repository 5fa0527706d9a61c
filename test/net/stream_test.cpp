#include "hookgate/net/stream.h"

#include <sys/socket.h>

#include <array>
#include <string>

#include "hookgate/net/deadline.h"
#include "support/catch.h"
#include "support/loop.h"

using namespace hookgate;
using namespace std::chrono_literals;

namespace {

struct Side final : net::Stream::Reader {
    Side(net::Loop& loop, int fd) : stream(net::make_owned<net::Stream>(loop, Descriptor(fd), *this)) {}

    size_t room() override { return appetite; }
    size_t due() override { return announced; }
    void on_data(std::string_view bytes) override {
        received += bytes;
        after_data();
    }
    void on_end(net::Stream::End how) override { end = how; }
    void on_room() override { has_room_again = true; }

    net::Owned<net::Stream> stream;
    size_t appetite = 64 * KiB;
    size_t announced = 0;
    net::Callback after_data = [] {};
    std::string received;
    std::optional<net::Stream::End> end;
    bool has_room_again = false;
};

struct Connected : test::ManualLoop {
    static std::array<int, 2> make_pair() {
        std::array<int, 2> made{};
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, made.data()) == 0);
        return made;
    }

    std::array<int, 2> sockets = make_pair();
    Side writer{loop, sockets[0]};
    Side reader{loop, sockets[1]};
};

}  // namespace

TEST_CASE_METHOD(Connected, "a writer that keeps to its room leaves nothing waiting in the process") {
    reader.appetite = 0;
    size_t written = 0;
    while (const size_t room = writer.stream->room()) {
        writer.stream->write(std::string(room, 'x'));
        written += room;
        loop.run_deferred();
    }
    CHECK(writer.stream->flushed());
    CHECK(reader.received.empty());

    reader.appetite = 64 * KiB;
    reader.stream->resume();
    CHECK(until([&] { return writer.has_room_again && reader.received.size() == written; }));
}

TEST_CASE_METHOD(Connected, "finishing delivers everything, and ends once the peer has closed too") {
    const std::string bytes(4 * MiB, 'x');
    writer.stream->write(bytes);
    writer.stream->finish();
    REQUIRE(until([&] { return reader.end.has_value(); }));
    CHECK(reader.end == net::Stream::End::closed);
    CHECK(reader.received.size() == bytes.size());
    CHECK_FALSE(writer.end);

    reader.stream->write("ignored");
    reader.stream.reset();
    CHECK(until([&] { return writer.end == net::Stream::End::finished; }));
    CHECK(writer.received.empty());
}

TEST_CASE_METHOD(Connected, "a stream waits for what is due, and lowers its mark when the sender pauses") {
    const auto mark = [&] {
        int bytes = 0;
        socklen_t size = sizeof bytes;
        REQUIRE(getsockopt(sockets[1], SOL_SOCKET, SO_RCVLOWAT, &bytes, &size) == 0);
        return static_cast<size_t>(bytes);
    };
    size_t mark_at_last_read = 0;
    net::EndOfTurn note_mark(loop, [&] { mark_at_last_read = mark(); });
    reader.after_data = [&] { note_mark.schedule(); };

    for (const auto& [sent, due, expected] : std::initializer_list<std::array<size_t, 3>>{
             {5000, 50'000, 50'000}, {5000, 7 * MiB, 200 * KiB}, {5000, 1000, 1}, {100, 7 * MiB, 1}}) {
        reader.announced = due;
        mark_at_last_read = 0;
        writer.stream->write(std::string(sent, 'x'));
        REQUIRE(until([&] { return mark_at_last_read > 0; }));
        CHECK(mark_at_last_read == expected);
        CHECK(until([&] { return mark() == 1; }));
    }
}

TEST_CASE_METHOD(test::ManualLoop, "deadlines expire in the order of their last start") {
    std::string rung;
    net::Deadlines deadlines(loop, 1h);
    net::Deadline a([&] { rung += 'a'; });
    net::Deadline b([&] { rung += 'b'; });
    net::Deadline c([&] { rung += 'c'; });
    for (net::Deadline* deadline : {&a, &b, &c, &a}) deadlines.start(*deadline);
    c.cancel();
    CHECK_FALSE(deadlines.expire_oldest(1min));

    deadlines.set_length(1ms);
    CHECK(until([&] { return rung == "ba"; }));
}

TEST_CASE("an outbox keeps its order, and a copy of what it borrowed, wherever a send stops") {
    const std::string whole = "abCDEfGHij";
    for (size_t sent = 0; sent <= whole.size(); ++sent) {
        const std::array<int, 2> sockets = Connected::make_pair();
        const Descriptor in(sockets[0]);
        const Descriptor out(sockets[1]);
        std::string lent = "CDEGH";
        net::Outbox outbox;
        outbox.tail().append("ab");
        outbox.borrow(std::string_view(lent).substr(0, 3));
        outbox.tail().append("f");
        outbox.borrow(std::string_view(lent).substr(3));
        outbox.tail().append("ij");

        std::string received(whole.size(), ' ');
        REQUIRE(outbox.send(out.get()) == 10);
        REQUIRE(recv(in.get(), received.data(), received.size(), 0) == 10);
        CHECK(received == whole);

        outbox.consume(sent);
        lent.assign(lent.size(), '?');
        CHECK(outbox.tail().view() == whole.substr(sent));
    }
}
