// deft predict: both delays against spacing, from saved profiles and without a GPU.
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/predict/profile_search.hpp"
#include "cli/predict/report.hpp"
#include "config/values.hpp"

namespace deft::cli {
namespace {

using predictor::Profile;

/// What the command line puts in place of a profile's own values.
struct Overrides {
    std::optional<int> priority;
    std::optional<Deadline> slo;
    std::optional<Mode> mode;
    std::optional<double> rate_hz;

    Profile applied_to(Profile profile) const {
        profile.priority = priority.value_or(profile.priority);
        profile.traffic.rate_hz = rate_hz.value_or(profile.traffic.rate_hz);
        if (slo && *slo != profile.slo) {
            profile.slo = *slo;
            profile.traffic.trust =
                predictor::Traffic{}.trust;  // The saved one came from another deadline's misses.
        }
        if (mode == Mode::observe) {
            throw Failure(
                ExitCode::usage,
                "--mode takes auto, gate or sync here; a process that observes has no points to plan");
        }
        if (mode) {
            profile.kind = mode == Mode::sync ? predictor::PointKind::sync : predictor::PointKind::gate;
        }
        return profile;
    }
};

Profile assumed_request() {
    Profile profile;
    profile.priority = 75;
    profile.traffic.latency = std::chrono::milliseconds(1);
    return profile;
}

/// The value for one of `count` urgent processes, from a flag that was given once for all, or once for each.
template <typename Value>
std::optional<Value> value_for(std::size_t index, std::size_t count, std::string_view flag,
                               const std::vector<Value>& values) {
    if (values.size() > 1 && values.size() != count) {
        throw Failure(
            ExitCode::usage,
            fmt::format("{} is given {} times for {} urgent {}; give it once for all, or once for each "
                        "--urgent, in the same order",
                        flag, values.size(), count, count == 1 ? "process" : "processes"));
    }
    return values.empty() ? std::nullopt : std::optional(values[index % values.size()]);
}

class PredictCommand {
public:
    explicit PredictCommand(CLI::App& command)
        : target_(command.add_option("PROFILE")),
          urgent_(command.add_option("--urgent")),
          priority_(command, "--priority", "DEFT_PRIORITY", "In place of the profile's priority"),
          slo_(command, "--slo", "DEFT_SLO", "In place of the profile's deadline"),
          mode_(command, "--mode", "DEFT_MODE", "In place of the profile's kind of point"),
          urgent_priority_(
              ValueFlag(command, "--urgent-priority", "DEFT_PRIORITY",
                        "In place of the urgent priority: once for all, or once for each --urgent")
                  .repeatable()),
          urgent_slo_(ValueFlag(command, "--urgent-slo", "DEFT_SLO",
                                "In place of the urgent deadline: once for all, or once for each --urgent")
                          .repeatable()),
          rate_(command.add_option("--rate")),
          gpu_model_(command.add_option("--gpu-model")),
          dir_(OptionFlags::only(command, "DEFT_PROFILE_DIR")),
          json_(command.add_flag("--json")) {
        target_->description("The process that gets the points: its DEFT_NAME, or a profile's file")
            ->required();
        urgent_->description(
            "A process that preempts it; may be repeated.\nDefault: one short request of priority high.");
        urgent_->type_name("PROFILE")->take_all();
        rate_
            ->description("In place of the urgent requests a second: once for all, or once for each --urgent")
            ->type_name("HZ")
            ->take_all();
        gpu_model_->description("Part of a GPU model's name, if there are profiles for several")
            ->type_name("MODEL");
        json_->description("Print JSON");
    }

    void operator()() const {
        const Overrides own{
            priority_.read(&Options::priority), slo_.read(&Options::slo), mode_.read_mode(), {}};
        const std::vector<Overrides> others = read_urgent_overrides();
        const std::string dir = dir_.apply().profile_dir;
        const std::string model(gpu_model_->count() > 0 ? bare_value(gpu_model_->results().back()) : "");
        Profile subject = own.applied_to(find_profile(target_->results().back(), {dir, model, false}));

        std::vector<Profile> urgent;
        for (const std::string& target : urgent_->results()) {
            urgent.push_back(
                others[urgent.size()].applied_to(find_profile(target, {dir, subject.gpu_model, true})));
        }
        if (urgent.empty()) {
            urgent.push_back(others.front().applied_to(assumed_request()));
        }
        const PredictReport report = make_report(std::move(subject), std::move(urgent));
        fmt::print("{}", json_->count() > 0 ? predict_json(report) : predict_text(report));
    }

private:
    /// One for each --urgent, or for the assumed request.
    std::vector<Overrides> read_urgent_overrides() const {
        const auto priorities = urgent_priority_.read_each(&Options::priority);
        const auto deadlines = urgent_slo_.read_each(&Options::slo);
        std::vector<double> rates(rate_->count());
        std::ranges::transform(rate_->results(), rates.begin(), read_rate);
        std::vector<Overrides> overrides;
        for (std::size_t index = 0, count = std::max<std::size_t>(urgent_->count(), 1); index < count;
             ++index) {
            overrides.push_back({value_for(index, count, "--urgent-priority", priorities),
                                 value_for(index, count, "--urgent-slo", deadlines),
                                 {},
                                 value_for(index, count, "--rate", rates)});
        }
        return overrides;
    }

    static double read_rate(const std::string& value) {
        const auto rate = parse_rate(lower_case(bare_value(value)));
        if (!rate || *rate > 1e6) {
            throw Failure(
                ExitCode::usage,
                fmt::format(
                    R"(--rate takes requests a second from 0 to 1000000, such as 30 or 30Hz, not "{}")",
                    value));
        }
        return *rate;
    }

    CLI::Option* target_;
    CLI::Option* urgent_;
    ValueFlag priority_;
    ValueFlag slo_;
    ValueFlag mode_;
    ValueFlag urgent_priority_;
    ValueFlag urgent_slo_;
    CLI::Option* rate_;
    CLI::Option* gpu_model_;
    OptionFlags dir_;
    CLI::Option* json_;
};

}  // namespace

void add_predict_command(CLI::App& app) {
    CLI::App* subcommand =
        app.add_subcommand("predict", "Show the delays that each spacing would bring, from saved profiles");
    subcommand->footer(
        "Example: deft predict trainer --urgent server --urgent-slo 1.6x\n"
        "A process saves a profile when it has a name: deft run --name trainer -- COMMAND");
    subcommand->callback(PredictCommand(*subcommand));
}

}  // namespace deft::cli
