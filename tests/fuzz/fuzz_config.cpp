// The file of defaults and ceilings.
#include "tests/fuzz/sound_options.hpp"

void deft::fuzz::try_input(std::string_view input) {
    const LoadedOptions loaded = load_options(nullptr, file_with(input));
    require_sound(loaded);
    require(loaded.options.config.empty(), "a file cannot name another");
    require(loaded.config_errors.size() <= 5 && loaded.warnings.size() <= 5, "a wrong file causes no flood");
}
