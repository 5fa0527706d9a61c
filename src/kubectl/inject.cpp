#include "hookgate/kubectl/inject.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/kubectl/obstacles.h"
#include "hookgate/kubectl/ports.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/roles.h"
#include "hookgate/kubectl/sidecar.h"
#include "hookgate/kubectl/traffic.h"
#include "hookgate/kubectl/workload.h"
#include "hookgate/kubectl/yaml.h"

namespace hookgate::kubectl {
namespace {

std::vector<Assignment> checked_assignments(const InjectOptions& options) {
    const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
    if (options.image.empty() || options.image.starts_with('-') ||
        !std::ranges::all_of(options.image, is_visible))
        refuse("--image", std::format("\"{}\" is not an image", options.image),
               "write REGISTRY/hookgate:TAG");
    std::vector<Assignment> assignments;
    if (options.issue) assignments.push_back({.key = "mode", .value = "issue"});
    for (const std::string& text : options.assignments) assignments.push_back(parse_assignment(text));
    return assignments;
}

/// Stops just past the limit.
std::string read_standard_input() {
    if (isatty(STDIN_FILENO) == 1)
        refuse("stdin", "it is a terminal", "pipe the manifests in, or add < FILE");
    std::string input;
    std::array<char, 64 * KiB> block{};
    while (input.size() <= largest_input && std::feof(stdin) == 0) {
        input.append(block.data(), std::fread(block.data(), 1, block.size(), stdin));
        if (std::ferror(stdin) != 0)
            refuse("stdin", errno_text(errno), "pipe the manifests in, or add < FILE");
    }
    return input;
}

void check_workloads_exist(const Manifest& manifest, const std::vector<Assignment>& assignments) {
    const std::vector<Object*> workloads = workloads_of(manifest);
    for (const Assignment& each : assignments) {
        if (each.workload.empty() || std::ranges::contains(workloads, each.workload, &Object::name)) continue;
        refuse(std::format("--set {}:{}", each.workload, each.key), "the input has no workload of that name",
               "use its metadata.name");
    }
}

void check_found(const Discovery& found) {
    if (!found.targets.empty()) return;
    if (!found.left_alone.empty()) {
        refuse("the input", "no webhook can have hookgate: " + join(found.left_alone, "; "),
               "pass a webhook together with its Service and its workload");
    }
    refuse("the input", "it has no webhook configuration, and no CRD with a conversion webhook",
           "pass the whole installation. Helm keeps crds/ from a post-renderer, and Helm 3 its hooks too");
}

/// The input does not say what it was before.
[[noreturn]] void refuse_to_undo(const Object& workload) {
    refuse(workload.where(), "it has hookgate already, and this would have to undo that",
           "run inject on the original manifests");
}

void edit_targets(const Manifest& manifest, std::vector<Target>& targets, const InjectOptions& options) {
    std::map<const Target*, int> earlier_ports;
    for (Target& target : targets) {
        if (const auto earlier = earlier_sidecar(target.pod_spec()))
            earlier_ports[&target] = earlier->tls_port;
        remove_earlier_sidecar(*target.workload);
    }
    choose_ports(manifest, targets);
    for (const auto& [target, port] : earlier_ports) {
        if (options.keep_services && target->ports.tls != port) refuse_to_undo(*target->workload);
    }
    std::set<std::pair<std::string, std::string>> added_secrets;
    for (Target& target : targets) {
        const CertificatePlan certificate = plan_certificate(manifest, target);
        add_sidecar(target, certificate, options.image);
        add_roles(manifest, target, certificate);
        if (certificate.mode == Mode::issue &&
            manifest.find("/Secret", target.kube_namespace, certificate.secret) == nullptr &&
            added_secrets.emplace(target.kube_namespace, certificate.secret).second)
            add_issuers_secret(target, certificate.secret);
        open_network_policies(manifest, target);
        check_obstacles(manifest, target);
        if (options.keep_services) {
            target.notes.emplace_back(
                "Services: unchanged. Once these pods are ready, run again without --keep-services");
        } else {
            repoint_services(target);
        }
    }
}

std::string choices_text(const Discovery& found) {
    std::string text;
    for (const Target& target : found.targets) {
        const Object& workload = *target.workload;
        text += printable(std::format("{} {}/{}: hookgate goes in front of container {}, port {}",
                                      workload.kind, target.kube_namespace, workload.name,
                                      target.webhook()["name"].text(), target.webhook_port));
        for (const std::string& note : target.notes) text += "\n  " + printable(note);
        text += '\n';
    }
    for (const std::string& line : found.left_alone) text += std::format("Left alone: {}\n", printable(line));
    return text;
}

}  // namespace

int inject(const InjectOptions& options) {
    Manifest manifest;
    int exit_if_refused = 2;
    try {
        const std::vector<Assignment> assignments = checked_assignments(options);
        exit_if_refused = 1;
        manifest.read(read_standard_input());
        check_workloads_exist(manifest, assignments);
        Discovery found = find_targets(manifest, assignments, options.kube_namespace);
        for (const Object* workload : found.skipped) {
            if (earlier_sidecar(pod_of(*workload)["spec"])) refuse_to_undo(*workload);
        }
        check_found(found);
        edit_targets(manifest, found.targets, options);
        for (const Target& target : found.targets) record_assignments(*target.workload, assignments);
        for (Object* workload : found.skipped) record_skip(*workload);

        const std::string choices = choices_text(found), output = manifest.write();
        write_text(choices, stderr);
        write_text(output);
        return 0;
    } catch (Refusal& refusal) {
        if (const Object* owner = manifest.owner_of(refusal.node)) refusal.problem.where = owner->where();
        write_text(std::format("kubectl-hookgate: {}\n", refusal.problem.text()), stderr);
        return exit_if_refused;
    }
}

}  // namespace hookgate::kubectl
