#include "hookgate/config/spool_command.h"

#include <format>

#include "hookgate/base/text.h"
#include "hookgate/config/values.h"

namespace hookgate::config {

Result<SpoolCommand> parse_spool_command(const std::vector<std::string>& words, bool selects_parked) {
    using Verb = SpoolCommand::Verb;
    const std::map<std::string, Verb> verbs = {
        {"list", Verb::list}, {"show", Verb::show}, {"retry", Verb::retry}, {"drop", Verb::drop}};
    if (words.empty() || !verbs.contains(words.front())) {
        return wrong(
            words.empty() ? "hookgate spool needs a command" : in_quotes(words.front()) + " is not a command",
            "write hookgate spool list, show, retry or drop");
    }
    SpoolCommand command{verbs.at(words.front())};
    for (auto word = words.begin() + 1; word != words.end(); ++word) {
        if (command.verb == Verb::list)
            return wrong(in_quotes(*word) + " is not expected here", "use spool show");
        const Result<size_t> id = parse_count(*word, 1, INT64_MAX);
        if (!id)
            return wrong(in_quotes(*word) + " is not a delivery's number",
                         "take it from hookgate spool list");
        add_once(command.ids, static_cast<int64_t>(*id));
    }
    if (command.verb == Verb::show && command.ids.size() != 1)
        return wrong("spool show takes one delivery", "give its number, from hookgate spool list");
    if ((command.verb == Verb::retry || command.verb == Verb::drop) && command.ids.empty() != selects_parked)
        return wrong(
            std::format("spool {} needs either deliveries or --parked", words.front()),
            "give their numbers, from hookgate spool list, or else --parked with a cause or \"all\"");
    return command;
}

}  // namespace hookgate::config
