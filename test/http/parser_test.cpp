#include "hookgate/http/parser.h"

#include <string>

#include "support/catch.h"

using namespace hookgate;
using http::Parser;

namespace {

/// Writes down what a parser finds in input that arrives in pieces.
struct Transcript final : Parser::Handler {
    std::string text;
    Parser::Outcome outcome = Parser::Outcome::incomplete;
    Parser parser;

    Transcript(Parser::Kind kind, std::string_view input, size_t piece_size, http::HeadLimits limits = {})
        : parser(kind, *this) {
        for (size_t at = 0; at < input.size(); at += piece_size) {
            for (std::string_view piece = input.substr(at, piece_size); !piece.empty();) {
                outcome = parser.parse(piece, limits);
                if (outcome == Parser::Outcome::complete) text += "$";
                if (outcome > Parser::Outcome::complete) return;
            }
        }
    }

    void on_head(const http::Head& head) override {
        text.append(head.method).append(" ").append(head.target);
        head.for_each([&](const http::Head::Field& field) {
            text.append("|").append(field.name).append("=").append(field.value);
        });
        text += ">";
    }
    void on_body(std::string_view bytes) override { text += bytes; }
};

Parser::Outcome outcome_of(std::string_view request, size_t piece_size, http::HeadLimits limits = {}) {
    return Transcript(Parser::Kind::request, request, piece_size, limits).outcome;
}

}  // namespace

TEST_CASE("requests read the same however they are cut up") {
    const std::string_view input =
        "POST /a?b=c HTTP/1.1\r\nHost: h\r\nX-Empty:\r\nx-Pad:  v \t\r\nContent-Length: 3\r\n\r\nabc"
        "PUT /d HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nde\r\n1\r\nf\r\n0\r\nLate: 1\r\n\r\n"
        "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n";
    for (size_t piece_size = 1; piece_size <= input.size(); ++piece_size) {
        REQUIRE(Transcript(Parser::Kind::request, input, piece_size).text ==
                "POST /a?b=c|Host=h|X-Empty=|x-Pad=v|Content-Length=3>abc$"
                "PUT /d|Transfer-Encoding=chunked>def$"
                "GET /|Connection=upgrade|Upgrade=websocket>$");
    }
}

TEST_CASE("odd requests read the same however they are cut up") {
    const std::string_view input =
        "\r\nPOST /\xC3\xBC?\xFF HTTP/1.1\r\nHost: h\r\nA[0]: b\r\nC: d\x01"
        "e\r\nContent-Length: 3\r\n\r\nabc\r\n"
        "BAN  https://H.:443?a  HTTP/1.1 \r\nHost: h\r\n\r\n"
        "GET http://h/b HTTP/1.0\r\n\r\n";
    for (size_t piece_size = 1; piece_size <= input.size(); ++piece_size) {
        REQUIRE(Transcript(Parser::Kind::request, input, piece_size).text ==
                "POST /\xC3\xBC?\xFF|Host=h|C=d e|Content-Length=3>abc$"
                "BAN /?a|Host=h>$"
                "GET /b|Host=h>$");
    }
}

TEST_CASE("odd replies read the same however they are cut up") {
    const std::string_view input =
        "HTTP/1.1 100\n\n"
        "HTTP/2 200 Fine\nA:\nnonsense\nContent-Length: 3\t\r\r\ncontent-length: 3\n\n\n\r\n"
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2 \n\n\r\n1\t; a b\r\n0\r\n0\nnot a field\n\n"
        "HTTP/1.1 204 Last\r\n\r\n";
    for (size_t piece_size = 1; piece_size <= input.size(); ++piece_size) {
        REQUIRE(Transcript(Parser::Kind::reply, input, piece_size).text ==
                " >$ Fine|A=|Content-Length=3>\n\r\n$ OK|Transfer-Encoding=chunked>\n\r0$ Last>$");
    }
}

TEST_CASE("bytes that begin no message are refused before their line ends") {
    CHECK(outcome_of("\x16\x03\x01", 100) == Parser::Outcome::malformed);
    CHECK(Transcript(Parser::Kind::reply, "Hello", 100).outcome == Parser::Outcome::malformed);
}

TEST_CASE("a head may be as large as its limit and no larger, however it is cut up") {
    const std::string head = "POST / HTTP/1.1\r\nA: 1\r\nContent-Length: 200\r\n\r\n";
    const std::string request = head + std::string(200, 'x');
    for (size_t piece_size = 1; piece_size <= request.size(); ++piece_size) {
        REQUIRE(outcome_of(request, piece_size, {head.size(), 2}) == Parser::Outcome::complete);
        REQUIRE(outcome_of(request, piece_size, {head.size() - 1, 2}) == Parser::Outcome::head_too_large);
        REQUIRE(outcome_of(request, piece_size, {head.size(), 1}) == Parser::Outcome::too_many_fields);
    }
}

TEST_CASE("trailers and blank lines count towards the limit") {
    const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    CHECK(outcome_of(chunked + "0\r\nA: " + std::string(500, 'x'), 64, {100, 10}) ==
          Parser::Outcome::head_too_large);
    CHECK(Transcript(Parser::Kind::reply,
                     "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n1;" + std::string(500, 'x'), 64,
                     {100, 10})
              .outcome == Parser::Outcome::head_too_large);
    CHECK(outcome_of(std::string(500, '\n'), 64, {100, 10}) > Parser::Outcome::complete);
}

TEST_CASE("framing that servers disagree on is malformed") {
    for (const std::string fields : {"Content-Length: 1\r\nContent-Length: 1", "Content-Length: +1",
                                     "Content-Length:", "Content-Length: 1\r\nTransfer-Encoding: chunked",
                                     "Transfer-Encoding:", "Transfer-Encoding: gzip, chunked",
                                     "Transfer-Encoding : chunked", "A: 1\r\n folded"}) {
        CAPTURE(fields);
        CHECK(outcome_of("POST / HTTP/1.1\r\n" + fields + "\r\n\r\n", 1000) == Parser::Outcome::malformed);
    }
    for (const size_t piece_size : {1, 1000}) {
        CHECK(outcome_of("POST / HTTP/1.1\r\nA: b\n\r\n", piece_size) == Parser::Outcome::malformed);
        CHECK(outcome_of("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\n\n", piece_size) ==
              Parser::Outcome::malformed);
    }
    CHECK(outcome_of("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 1000) ==
          Parser::Outcome::malformed);
}

TEST_CASE("only a reply with no length is ended by a close") {
    CHECK(Transcript(Parser::Kind::reply, "HTTP/1.0 200 OK\r\n\r\nabc", 5).parser.finish());
    CHECK_FALSE(Transcript(Parser::Kind::reply, "HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nabc", 5)
                    .parser.finish());
    CHECK_FALSE(
        Transcript(Parser::Kind::reply, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", 5)
            .parser.finish());
    CHECK_FALSE(Transcript(Parser::Kind::reply, "HTTP/1.0 200 OK\r\n", 5).parser.finish());
}

TEST_CASE("fields are known in every spelling that a server might honour") {
    CHECK(http::role_of("X-FORWARDED-for") == http::Role::forwarded_for);
    CHECK(http::role_of("X-Forwarded-Something-Of-Any-Length-At-All") == http::Role::forwarding);
    CHECK(http::role_of("X_Forwarded_For") == http::Role::forged_forwarding);
    CHECK(http::role_of("X-Forwarded-Client_Cert") == http::Role::forged_forwarding);
    CHECK(http::role_of("x.client_identity") == http::Role::client_identity);
    CHECK(http::role_of("Content_Length") == http::Role::forged_framing);
    CHECK(http::role_of("X-Hub-Signature-256") == http::Role::payload);
}

TEST_CASE("Connection can name away a plain field, but not Host") {
    http::Head head;
    head.add("Host", "h");
    head.add("X-Hop", "1");
    head.add("Connection", "host, x-hop");
    REQUIRE(head.apply_connection_options());
    CHECK(head[0].role == http::Role::host);
    CHECK(head[1].role == http::Role::hop_by_hop);
}
