
#include <algorithm>
#include <cstdio>
#include <format>
#include <set>

#include "hookgate/app/commands.h"
#include "hookgate/app/report_json.h"
#include "hookgate/base/text.h"
#include "hookgate/config/values.h"
#include "hookgate/spool/inspector.h"
#include "hookgate/spool/parts.h"

namespace hookgate::app {
namespace {

using Entry = spool::Inspector::Entry;
using Verb = config::SpoolCommand::Verb;

Result<std::vector<std::string>> spool_folders(config::Invocation invocation) {
    std::vector<std::string> folders;
    if (const auto flag = invocation.flags.find("spool"); flag != invocation.flags.end()) {
        for (const std::string& typed : flag->second) {
            const Result<std::string> folder = config::parse_file_path(typed, "");
            if (!folder) return config::located("--spool", folder.problem());
            add_once(folders, *folder);
        }
    } else if (!invocation.file.empty()) {
        invocation.command = config::Command::serve;
        const Result<config::Settings> settings = config::load_settings(invocation);
        if (!settings) return settings.problem();
        for (const config::Site& site : settings->sites) {
            for (const config::Path& path : site.paths) {
                if (!path.spool.empty()) add_once(folders, path.spool);
            }
        }
    }
    if (folders.empty())
        return Problem{.where = invocation.file,
                       .why = "no spool is named",
                       .fix = "give --spool FOLDER, or --config with a file that has one"};
    if (folders.size() > 1 && invocation.spool.verb != Verb::list)
        return Problem{.where = invocation.file,
                       .why = "there are several spools: " + join(folders),
                       .fix = "choose one with --spool"};
    return folders;
}

std::optional<Problem> check_cause(const config::SpoolCommand& command) {
    const std::vector<std::string> causes(spool::cause_names.begin(), spool::cause_names.end());
    if (command.parked.empty() || command.parked == "all" || std::ranges::contains(causes, command.parked))
        return std::nullopt;
    return Problem{.where = "--parked",
                   .why = config::in_quotes(command.parked) + " is not a cause",
                   .fix = "write all, or one of " + join(causes)};
}

/// Calls `visit` with each page of the deliveries that --parked selects, or of all.
template <class Visit>
void for_each_page(spool::Inspector& inspector, const std::string& parked, const Visit& visit) {
    for (std::vector<Entry> page = inspector.list(0); !page.empty();) {
        const int64_t last = page.back().id;
        std::erase_if(page, [&](const Entry& entry) {
            return !parked.empty() && (entry.state != "parked" || (parked != "all" && entry.cause != parked));
        });
        if (!page.empty()) visit(page);
        page = inspector.list(last);
    }
}

std::string received_text(const Entry& entry) {
    return date_text(std::chrono::floor<std::chrono::seconds>(entry.summary.received));
}

Json entry_json(const Entry& entry, const std::string& folder) {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    const spool::Summary& summary = entry.summary;
    return {{"id", entry.id},
            {"state", entry.state},
            {"cause", or_null(entry.cause)},
            {"reason", or_null(entry.reason)},
            {"received", received_text(entry)},
            {"site", entry.site},
            {"prefix", entry.prefix.empty() ? "/" : entry.prefix},
            {"method", summary.method},
            {"target", summary.target},
            {"size", summary.size},
            {"caller", summary.caller},
            {"request_id", summary.request_id},
            {"delivery_id", or_null(summary.delivery_id)},
            {"spool", folder}};
}

// list

std::string entry_line(const Entry& entry) {
    const spool::Summary& summary = entry.summary;
    std::string line =
        std::format("{:<7} {:7} {} {:>8} {} {}{}", entry.id, entry.state, received_text(entry), summary.size,
                    summary.method, entry.site == "default" ? "" : entry.site, summary.target);
    if (!summary.delivery_id.empty()) line += " [" + summary.delivery_id + "]";
    if (!entry.cause.empty()) line += std::format(" {}: {}", entry.cause, entry.reason);
    return printable(line) + '\n';
}

/// It writes as it reads, since a spool may hold millions.
Exit list_deliveries(const config::Invocation& invocation, const std::vector<std::string>& folders) {
    std::string_view separator = "[\n";
    // All are opened first, so that a failure leaves no half of a report.
    std::map<std::string, spool::Inspector> inspectors;
    for (const std::string& folder : folders) inspectors.try_emplace(folder, folder);
    for (const std::string& folder : folders) {
        spool::Inspector& inspector = inspectors.at(folder);
        if (!invocation.json && folders.size() > 1) write_text(printable(folder) + '\n');
        if (!invocation.json)
            write_text(std::format("{:7} {:7} {:20} {:>8} CALL\n", "NUMBER", "STATE", "RECEIVED", "BYTES"));
        for_each_page(inspector, invocation.spool.parked, [&](const std::vector<Entry>& page) {
            for (const Entry& entry : page) {
                if (invocation.json) write_text(std::exchange(separator, ",\n"));
                write_text(invocation.json ? dump_line(entry_json(entry, folder)) : entry_line(entry));
            }
        });
    }
    if (invocation.json) write_text(separator.starts_with('[') ? "[]\n" : "\n]\n");
    return Exit::fine;
}

// show

Problem no_such_delivery(const std::string& folder, int64_t id) {
    return {"", folder, std::format("it has no delivery {}, which may have been delivered or dropped", id),
            "see hookgate spool list"};
}

std::string printable_lines(std::string_view text) {
    std::string lines;
    while (!text.empty()) {
        std::string_view line = take_until(text, '\n');
        if (line.ends_with('\r')) line.remove_suffix(1);
        lines += printable(line) + '\n';
    }
    return lines;
}

Exit write_whole_body(spool::Inspector& inspector, const Entry& entry, const std::string& folder) {
    uint64_t written = 0;
    for (int64_t number = spool::first_body_part; const auto part = inspector.part(entry.id, number);
         ++number) {
        write_text(*part);
        written += part->size();
    }
    if (written == entry.summary.size) return Exit::fine;
    return fail(
        {.where = folder,
         .why = std::format("only {} of the body's {} bytes could be read: it is damaged, or has just been "
                            "delivered",
                            written, entry.summary.size)});
}

Exit show_delivery(const config::Invocation& invocation, const std::string& folder) {
    spool::Inspector inspector(folder);
    const int64_t id = invocation.spool.ids.front();
    const std::optional<Entry> entry = inspector.find(id);
    if (!entry) return fail(no_such_delivery(folder, id));
    if (invocation.spool.body) return write_whole_body(inspector, *entry, folder);

    const std::string head = inspector.part(id, spool::head_part).value_or("");
    const std::string body = inspector.part(id, spool::first_body_part).value_or("");
    if (head.empty() || (body.empty() && entry->summary.size > 0))
        return fail({.where = folder,
                     .why = std::format("delivery {} is damaged, or has just been delivered", id),
                     .fix = "see hookgate spool list"});
    const bool is_whole = body.size() == entry->summary.size;
    Json json = entry_json(*entry, folder);
    if (invocation.json) {
        // JSON cannot hold bytes that are not UTF-8.
        const bool is_exact = is_whole && Json::parse(dump_line(body)) == body;
        json.update({{"head", head}, {"body", body}, {"body_is_exact", is_exact}});
        write_text(dump(json));
        return Exit::fine;
    }
    for (const auto& [name, value] : json.items()) {
        if (!value.is_null())
            write_text(std::format("{:12} {}\n", name,
                                   printable(value.is_string() ? value.get<std::string>() : value.dump())));
    }
    write_text('\n' + printable_lines(head) + printable_lines(body));
    if (!is_whole)
        write_text(
            std::format("[{} more bytes: --body writes them all]\n", entry->summary.size - body.size()));
    return Exit::fine;
}

// retry and drop

Problem why_unchanged(spool::Inspector& inspector, const std::string& folder, int64_t id) {
    const std::optional<Entry> entry = inspector.find(id);
    if (!entry) return no_such_delivery(folder, id);
    if (entry->state == "sending")
        return {"", folder, std::format("delivery {} is being sent", id),
                "wait for that to end; if hookgate is not running, start it, and it parks the delivery"};
    return {"", folder, std::format("delivery {} is not parked", id),
            "leave it: it is sent when its turn comes"};
}

Exit change_deliveries(const config::Invocation& invocation, const std::string& folder) {
    const config::SpoolCommand& command = invocation.spool;
    spool::Inspector inspector(folder);
    std::set<int64_t> changed;
    const auto change = [&](const std::vector<int64_t>& ids) {
        for (const int64_t id :
             command.verb == Verb::retry ? inspector.retry(ids, invocation.site) : inspector.drop(ids))
            changed.insert(id);
    };
    if (command.parked.empty()) {
        change(command.ids);
    } else {
        for_each_page(inspector, command.parked, [&](const std::vector<Entry>& page) {
            std::vector<int64_t> ids(page.size());
            std::transform(page.begin(), page.end(), ids.begin(),
                           [](const Entry& entry) { return entry.id; });
            change(ids);
        });
    }

    const char* const done = command.verb == Verb::retry ? "retried" : "dropped";
    write_text(invocation.json ? dump({{done, changed}}) : std::format("{} {}\n", changed.size(), done));
    Exit exit = Exit::fine;
    for (const int64_t id : command.ids) {
        if (!changed.contains(id)) exit = fail(why_unchanged(inspector, folder, id));
    }
    return exit;
}

}  // namespace

Exit spool_command(const config::Invocation& invocation) try {
    if (const auto problem = check_cause(invocation.spool)) return fail(*problem, Exit::wrong_settings);
    if (invocation.json && invocation.spool.body)
        return fail({.where = "--body",
                     .why = "it writes the body's own bytes, which are not JSON",
                     .fix = "remove --json"},
                    Exit::wrong_settings);
    const Result<std::vector<std::string>> folders = spool_folders(invocation);
    if (!folders) return fail(folders.problem(), Exit::wrong_settings);
    if (invocation.spool.verb == Verb::list) return list_deliveries(invocation, *folders);
    return invocation.spool.verb == Verb::show ? show_delivery(invocation, folders->front())
                                               : change_deliveries(invocation, folders->front());
} catch (const spool::Error& error) {
    return fail(error.problem);
}

}  // namespace hookgate::app
