#include "hookgate/proxy/spool_writer.h"

#include <algorithm>

#include "hookgate/proxy/spool_job.h"

namespace hookgate::proxy {
namespace {

constexpr size_t usual_piece = 32 * KiB;
constexpr size_t largest_piece = 1 * MiB;
/// So small a body never waits for memory.
constexpr size_t least_piece = 4 * KiB;

constexpr Refusal call_stored{202, "the call is stored, and will be delivered"};
constexpr Refusal spool_full{503, "the spool is full"};
constexpr Refusal spool_failing{503, "the spool cannot be written to"};

void remove_unfinished(spool::Queue& queue, const spool::Claim& claim) {
    if (claim) queue.spool.post({.work = [claim](spool::Store& store) { store.remove(claim); }});
}

}  // namespace

SpoolWriter::SpoolWriter(Context& context, const SpoolTarget& target, spool::Summary summary,
                         std::optional<uint64_t> length, Owner& owner)
    : Closable(context.loop),
      context_(context),
      target_(target),
      owner_(owner),
      summary_(std::move(summary)),
      length_(length),
      self_(std::make_shared<SpoolWriter*>(this)),
      account_(context.overload, [this] { owner_.on_spool_progress(); }),
      write_(context.loop, [this] { write_if_due(); }) {}

void SpoolWriter::close() {
    *self_ = nullptr;
    write_.cancel();
    account_.close();
    if (state_ == State::collecting) remove_unfinished(*target_.queue, claim_);
}

size_t SpoolWriter::footprint() const {
    return overload::BufferAccount::memory_for_call + being_written_ + body_.size();
}

bool SpoolWriter::append(std::string_view bytes) {
    body_ += bytes;
    summary_.size += bytes.size();
    write_.schedule();
    return account_.resize(std::max(footprint(), account_.size()));
}

void SpoolWriter::finish(std::string head) {
    head_ = std::move(head);
    write_.schedule();
}

/// Room is paid for before it is offered, so that an HTTP/2 window is never larger than the memory behind it.
size_t SpoolWriter::room() {
    if (is_writing()) return 0;
    const uint64_t left = length_ ? *length_ - summary_.size + 1 : UINT64_MAX;
    for (size_t step = std::clamp<size_t>(summary_.size / 2, usual_piece, largest_piece); step >= least_piece;
         step /= 2) {
        if (account_.try_resize(footprint() + std::min<uint64_t>(step, left))) return step;
    }
    if (summary_.size < least_piece) return least_piece - summary_.size;
    is_short_of_memory_ = true;
    body_.empty() ? account_.wait() : write_.schedule();
    return 0;
}

void SpoolWriter::write_if_due() {
    const bool is_last = !head_.empty();
    const bool is_due = is_last || body_.size() >= (is_short_of_memory_ ? 1 : usual_piece);
    if (state_ != State::collecting || !is_due) return;
    const std::shared_ptr<spool::Queue>& queue = target_.queue;
    if (queue->spool.is_stalled()) {
        queue->refused.add();
        return owner_.on_spool_end(spool_failing);
    }

    state_ = is_last ? State::writing_last : State::writing;
    is_short_of_memory_ = false;
    being_written_ = body_.size();
    spool::Store::Piece piece{summary_, std::exchange(body_, {}), std::exchange(head_, {}),
                              length_.value_or(summary_.size) - summary_.size, target_.max_size};
    run_in_spool<spool::Claim>(
        queue->spool, is_last ? spool::Sync::yes : spool::Sync::no, context_.mailbox,
        [&into = *queue, claim = claim_, piece = std::move(piece)](spool::Store& store) {
            return store.write(into.id(), claim, piece);
        },
        [self = self_, queue, is_last, earlier = claim_](const Result<spool::Claim>& claim) {
            if (!claim) {
                queue->refused.add();
                queue->spool.report(claim.problem());
                remove_unfinished(*queue, earlier);
            } else if (is_last) {
                queue->stored.add();
            } else if (*self == nullptr) {
                remove_unfinished(*queue, *claim);
            }
            if (*self != nullptr) (*self)->on_written(claim);
        });
    owner_.on_spool_progress();
}

void SpoolWriter::on_written(const Result<spool::Claim>& claim) {
    if (!claim) {
        const std::string& code = claim.problem().code;
        return owner_.on_spool_end(code == "spool_full" || code == "spool_disk_full" ? spool_full
                                                                                     : spool_failing);
    }
    if (state_ == State::writing_last) return owner_.on_spool_end(call_stored);
    state_ = State::collecting;
    claim_ = *claim;
    being_written_ = 0;
    account_.resize(footprint());
    write_.schedule();
    owner_.on_spool_progress();
}

}  // namespace hookgate::proxy
