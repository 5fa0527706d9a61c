#include "hookgate/certs/exporter.h"

#include "hookgate/base/atomic_folder.h"
#include "hookgate/base/log.h"
#include "hookgate/certs/validation.h"

namespace hookgate::certs {
namespace {

Verdict validate_files(const Files& files, const std::vector<std::string>& names) {
    const config::Certificate settings{.cert = "tls.crt", .key = "tls.key"};
    const OnDisk loaded = load_pair(settings, pair_in(files, ""));
    if (!loaded.pair) return {loaded.pair.problem()};
    return validate(**loaded.pair, {.names = names, .accepts_common_name = true}, today());
}

}  // namespace

Exporter::Exporter(net::Loop& loop, std::string folder, net::Callback on_change)
    : folder_(std::move(folder)),
      on_change_(std::move(on_change)),
      job_(loop),
      retry_(loop, [this] { start(); }) {}

void Exporter::offer(Files files, std::vector<std::string> names) {
    files.erase(issuer_record_file);
    Offer offer{std::move(files), std::move(names)};
    if (offer_ && *offer_ == offer) return;
    offer_ = std::make_shared<const Offer>(std::move(offer));
    // One write at a time, or an older one could land last.
    if (!job_.running()) start();
}

void Exporter::start() {
    retry_.stop();
    job_.start([folder = folder_, offer = offer_] { return write(folder, *offer); },
               [this, offer = offer_](const Outcome& outcome) {
                   conclude(outcome);
                   if (offer != offer_) start();
               });
}

/// The folder itself tells what was exported last, so a restart forgets nothing.
Exporter::Outcome Exporter::write(const std::string& path, const Offer& offer) {
    const Result<AtomicFolder> folder = AtomicFolder::lock(path, 0750);
    if (!folder) return {.problem = folder.problem()};
    const Result<Files> present = folder->read(folder->names());
    if (!present) return {.problem = present.problem()};
    if (present->contains(issuer_record_file)) {
        return {.problem = Problem{"foreign_file", path, "the option issue keeps a CA in this folder",
                                   "name an empty folder"}};
    }
    if (*present == offer.files) return {};

    if (const Verdict offered = validate_files(offer.files, offer.names); !offered.identity) {
        const Verdict exported = validate_files(*present, offer.names);
        if (exported.identity) return {.retry_at = std::min(offered.until, exported.until)};
    }
    return {.wrote = true, .problem = folder->replace(offer.files)};
}

void Exporter::conclude(const Outcome& outcome) {
    using std::chrono::seconds;
    if (outcome.problem) {
        retry_.start(seconds(1));
    } else {
        // It looks again in any case, since the wall clock may jump, and the folder may be emptied.
        retry_.start(std::clamp(outcome.retry_at - today(), seconds(1), seconds(60)));
    }
    if (outcome.wrote && !outcome.problem) log::info("certificate exported", {{"folder", folder_}});
    state_ = {state_.has_exported || !outcome.problem, outcome.problem};
    on_change_();
}

}  // namespace hookgate::certs
