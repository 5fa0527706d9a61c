#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hookgate/overload/buffer_account.h"
#include "hookgate/proxy/policy.h"

namespace hookgate::proxy {

/// Streams one call into the spool, a piece at a time. Dropping it before finish() removes what was written.
class SpoolWriter final : public net::Closable {
public:
    /// No callback comes from inside a call to the writer.
    class Owner {
    public:
        /// room() or is_writing() may have changed.
        virtual void on_spool_progress() = 0;
        /// With 202 if the call is on disk, and otherwise with the reason why it is not.
        virtual void on_spool_end(const Refusal& reply) = 0;

    protected:
        ~Owner() = default;
    };

    /// `length` is the body's, if that is known.
    SpoolWriter(Context& context, const SpoolTarget& target, spool::Summary summary,
                std::optional<uint64_t> length, Owner& owner);

    /// False if the bytes badly overdraw the buffer budget. They are kept all the same.
    bool append(std::string_view bytes);
    void finish(std::string head);

    /// How much append() can take now. After 0, on_spool_progress() follows.
    size_t room();
    /// Whether it waits for the disk, and not for the caller or for memory.
    bool is_writing() const { return state_ != State::collecting || !head_.empty(); }

private:
    enum class State : uint8_t { collecting, writing, writing_last };

    void close() override;
    size_t footprint() const;
    void write_if_due();
    void on_written(const Result<spool::Claim>& claim);

    Context& context_;
    SpoolTarget target_;
    Owner& owner_;
    State state_ = State::collecting;
    spool::Summary summary_;
    std::optional<uint64_t> length_;
    std::string body_;
    std::string head_;
    size_t being_written_ = 0;
    bool is_short_of_memory_ = false;
    spool::Claim claim_;
    std::shared_ptr<SpoolWriter*> self_;  ///< Null inside once it is closed.
    overload::BufferAccount account_;
    net::EndOfTurn write_;
};

}  // namespace hookgate::proxy
