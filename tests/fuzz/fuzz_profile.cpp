// A saved profile, and all that the model and `deft predict` make of one that is accepted.
#include "cli/common/failure.hpp"
#include "cli/predict/report.hpp"
#include "predictor/profile_file_format.hpp"
#include "tests/fuzz/fuzzing.hpp"

void deft::fuzz::try_input(std::string_view input) {
    predictor::Profile profile;
    try {
        profile = predictor::load_profile(file_with(input)).value_or(profile);
    } catch (const std::runtime_error& error) {
        require_safe_line(error.what());
        return;
    }
    namespace format = predictor::file_format;
    require(format::read(format::write(profile)) == profile, "a profile is saved as it was read");

    predictor::KernelProfile kernels;
    for (const auto& [key, duration] : profile.kernels) {
        kernels.seed(key, duration);
    }
    predictor::Profile urgent = profile;
    urgent.priority = 100;
    try {
        const cli::PredictReport report = cli::make_report(profile, {urgent});
        require_safe_lines(cli::predict_text(report));
        require_safe_lines(cli::predict_json(report));
    } catch (const cli::Failure&) {  // NOLINT(bugprone-empty-catch): it has too little to predict from.
    }
}
