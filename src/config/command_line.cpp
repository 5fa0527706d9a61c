#include "hookgate/config/command_line.h"

// The umbrella header is the only one that works alone in every release of CLI11.
#include <CLI/CLI.hpp>

#include <format>

#include "hookgate/config/addresses.h"
#include "hookgate/config/help.h"
#include "hookgate/config/options.h"
#include "hookgate/config/spelling.h"
#include "hookgate/config/spool_command.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

using Flags = decltype(Invocation::flags);

constexpr auto see_help = "see hookgate --help";

struct Arguments {
    Flags flags;
    std::vector<std::string> words;  ///< Everything that is not a known flag or its value.
};

/// Every flag, and whether it takes a value.
std::map<std::string_view, bool> known_flags() {
    std::map<std::string_view, bool> flags = {{"config", true}, {"wait", true},    {"site", true},
                                              {"parked", true}, {"body", false},   {"json", false},
                                              {"help", false},  {"version", false}};
    for (const Option& option : options()) {
        if (option.scope != Scope::path) flags.emplace(option.name, option.literal != Literal::boolean);
    }
    return flags;
}

Problem needs_value(std::string flag) {
    return located(std::move(flag), wrong("the value is missing", "give a value, or leave the flag out"));
}

Result<Arguments> split_arguments(std::vector<std::string> typed) {
    for (const std::string& word : typed) {
        // CLI11 would take the next argument as the value of "--flag=".
        if (word.starts_with("--") && word.find('=') == word.size() - 1) return needs_value(word);
    }

    CLI::App app;
    app.set_help_flag();
    app.allow_extras();
    std::map<std::string, const CLI::Option*> declared;
    for (const auto& [name, takes_value] : known_flags()) {
        const std::string flag = std::format("--{}", name);
        if (takes_value && typed.back() == flag) return needs_value(flag);
        CLI::Option* const option = takes_value ? app.add_option(flag) : app.add_flag(flag);
        declared.emplace(name, option->take_all());
    }
    try {
        std::reverse(typed.begin(), typed.end());
        app.parse(typed);
    } catch (const CLI::ParseError& error) {
        return wrong(error.what(), see_help);
    }

    Arguments arguments{.words = app.remaining()};
    for (const auto& [name, option] : declared) {
        for (const std::string& value : option->results()) {
            if (value.starts_with("--")) return needs_value("--" + name);
            arguments.flags[name].push_back(value);
        }
    }
    return arguments;
}

Problem unknown_flag(std::string_view word) {
    const std::string_view flag = word.substr(0, word.find('='));
    std::vector<std::string_view> names;
    for (const auto& [name, takes_value] : known_flags()) names.push_back(name);
    const std::string_view meant =
        nearest(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())), names);
    return located(std::string(flag), wrong("there is no such flag",
                                            meant.empty() ? see_help : std::format("write --{}", meant)));
}

Problem stray_word(const std::string& word) {
    const std::string_view command = nearest(word, {"check", "status", "drain", "spool", "help", "version"});
    std::string fix = "put its flag before each value, as in --route /a --route /b; " + std::string(see_help);
    if (!command.empty()) fix = std::format("give one command, as in hookgate {}", command);
    if (word == "true" || word == "false") fix = "join it to its switch, as in --access-log=" + word;
    if (word.ends_with(".toml")) fix = "write --config " + word;
    return wrong(in_quotes(word) + " is not expected here", fix);
}

/// Takes the words, and turns "help", "-h" and "version" into their flags. It leaves those that follow
/// "spool".
Result<Command> take_command(Arguments& arguments) {
    for (const std::string& word : arguments.words) {
        if (word.starts_with('-') && word != "-h") return unknown_flag(word);
    }
    const std::map<std::string, Command> commands = {{"check", Command::check},
                                                     {"status", Command::status},
                                                     {"drain", Command::drain},
                                                     {"spool", Command::spool}};
    Command command = Command::serve;
    for (const std::string& word : std::exchange(arguments.words, {})) {
        if (word == "help" || word == "-h" || word == "version") {
            arguments.flags[word == "version" ? "version" : "help"] = {"true"};
        } else if (command == Command::serve && commands.contains(word)) {
            command = commands.at(word);
        } else if (command == Command::spool) {
            arguments.words.push_back(word);
        } else {
            return stray_word(word);
        }
    }
    return command;
}

/// Moves a flag that is the command's own, and no setting, from `flags` into `target`.
template <class T, class Parse>
std::optional<Problem> take_flag(Flags& flags, const std::string& name, T& target, Parse parse) {
    const auto flag = flags.extract(name);
    if (!flag) return std::nullopt;
    if (flag.mapped().size() > 1)
        return located("--" + name, wrong("this flag takes one value", "give it once"));
    const Result<T> value = parse(flag.mapped().front());
    if (!value) return located("--" + name, value.problem());
    target = *value;
    return std::nullopt;
}

std::optional<Problem> check_own_flags(const Invocation& invocation) {
    using Verb = SpoolCommand::Verb;
    const bool is_status = invocation.command == Command::status;
    const bool is_spool = invocation.command == Command::spool;
    const Verb verb = invocation.spool.verb;
    const auto rules = std::to_array<std::tuple<const char*, bool, const char*>>(
        {{"wait", is_status, "hookgate status"},
         {"site", is_status || (is_spool && verb == Verb::retry), "hookgate status and hookgate spool retry"},
         {"json", is_status || is_spool || invocation.command == Command::check,
          "hookgate check, status and spool"},
         {"parked", is_spool && verb != Verb::show, "hookgate spool list, retry and drop"},
         {"body", is_spool && verb == Verb::show, "hookgate spool show"}});
    for (const auto& [name, fits, commands] : rules) {
        if (fits || !invocation.flags.contains(name)) continue;
        const bool means_log = std::string_view(name) == "json";
        return located(std::format("--{}", name),
                       wrong(std::format("this flag is for {}", commands),
                             means_log ? "for a JSON log, write --log-format json" : "remove it"));
    }
    return std::nullopt;
}

std::optional<Problem> take_own_flags(Invocation& invocation) {
    if (auto problem = check_own_flags(invocation)) return problem;
    Flags& flags = invocation.flags;
    const auto file = [](std::string_view text) { return parse_file_path(text, ""); };
    const auto word = [](std::string_view text) { return Result<std::string>(std::string(text)); };
    const auto delay = [](std::string_view text) { return parse_duration(text, 0s); };
    if (auto problem = take_flag(flags, "config", invocation.file, file)) return problem;
    if (auto problem = take_flag(flags, "wait", invocation.wait, delay)) return problem;
    if (auto problem = take_flag(flags, "site", invocation.site, parse_site_name)) return problem;
    if (auto problem = take_flag(flags, "parked", invocation.spool.parked, word)) return problem;
    if (auto problem = take_flag(flags, "body", invocation.spool.body, parse_switch)) return problem;
    return take_flag(flags, "json", invocation.json, parse_switch);
}

}  // namespace

Result<Invocation> parse_command_line(int argc, const char* const* argv) {
    if (argc < 2) return wrong("no settings were given", "see hookgate --help for the options and examples");
    Result<Arguments> arguments = split_arguments({argv + 1, argv + argc});
    if (!arguments) return arguments.problem();
    const Result<Command> command = take_command(*arguments);
    if (!command) return command.problem();
    if (arguments->flags.contains("help")) return Invocation{Command::help, help_text(*command)};
    if (arguments->flags.contains("version")) return Invocation{Command::version};

    Invocation invocation{
        .command = *command, .flags = std::move(arguments->flags), .words = {argv, argv + argc}};
    if (*command == Command::spool) {
        const Result<SpoolCommand> spool =
            parse_spool_command(arguments->words, invocation.flags.contains("parked"));
        if (!spool) return spool.problem();
        invocation.spool = *spool;
    }
    if (auto problem = take_own_flags(invocation)) return *problem;
    return invocation;
}

}  // namespace hookgate::config
