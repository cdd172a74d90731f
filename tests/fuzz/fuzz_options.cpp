// The DEFT_* variables, whose values the flags of `deft` share. Each line of the input is one variable.
#include <algorithm>
#include <vector>

#include "tests/fuzz/sound_options.hpp"

void deft::fuzz::try_input(std::string_view input) {
    std::string entries(input);
    std::ranges::replace(entries, '\n', '\0');
    // The first entry of a name counts, so no input makes this read a file of the machine's.
    std::vector<const char*> environment{"DEFT_CONFIG="};
    for (std::size_t start = 0; start < entries.size();
         start = std::min(entries.find('\0', start), entries.size()) + 1) {
        environment.push_back(&entries[start]);
    }
    environment.push_back(nullptr);
    require_sound(load_options(environment.data(), scratch_dir() + "/missing"));
}
